// The keyboard. An element names its own shortcut in `aria-keyshortcuts`, and `data-step` puts it in the
// order that j and k follow.

const STEPS = { j: 1, k: -1 };
const ARROWS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 };

export function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (target.matches("input")) {
    if (key === "Escape") target.blur();
    return;
  }
  const step = STEPS[key] ?? (target.matches("[data-step]") && ARROWS[key]);
  const element = step ? neighbour(target, step) : withShortcut(key);
  if (!element) return;
  event.preventDefault();
  if (step || !element.matches("a, button")) element.focus();
  else element.click();
}

function neighbour(target, step) {
  const all = [...document.querySelectorAll("[data-step]")];
  return all[Math.max(0, all.indexOf(target) + step)];
}

function withShortcut(key) {
  return document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]:not(:disabled)`);
}
