// All that is on show is in the address, so any view can be linked to: #/STACK/TAB?options.

export function currentRoute() {
  const [path, query] = location.hash.slice(1).split("?");
  const [, stack, tab] = path.split("/");
  return { stack, tab, options: Object.fromEntries(new URLSearchParams(query)) };
}

/** Stacks' names need no escaping. */
export function href({ stack, tab, options }) {
  return `#/${[stack, tab].filter(Boolean).join("/")}${queryOf(options)}`;
}

/** The same page, with some options changed. */
export function amended(route, options) {
  return href({ ...route, options: { ...route.options, ...options } });
}

export function queryOf(options) {
  const given = Object.entries(options ?? {}).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}
