// Describes elements, and brings the page in line with a description.
// A string only ever becomes a text node or an attribute's value, so no name can turn into markup.
// Elements are changed in place, so that a live update keeps the focus, the selection and the scroll.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

/** A class, so that no JSON from the server can pass for one. */
class Description {
  constructor(fields) {
    Object.assign(this, fields);
  }
}

/** `tag` may name classes, as in "a.button". A `key` marks an element that must not be reused for another. */
export function h(tag, ...rest) {
  const given = rest[0]?.constructor === Object ? rest.shift() : {};
  const [name, ...classes] = tag.split(".");
  const { key, ...attributes } = given;
  attributes.class = [...classes, given.class].filter(Boolean).join(" ") || null;
  return new Description({ name, key, attributes, children: described(rest) });
}

export function render(parent, ...children) {
  patchChildren(parent, described(children));
}

function described(children) {
  return children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Description ? child : { name: "#text", text: String(child) }));
}

function patchChildren(parent, children) {
  const unused = Map.groupBy(parent.childNodes, (node) => identity(drawn.get(node)));
  for (const nodes of unused.values()) nodes.reverse();
  const nodes = children.map((child) =>
    patch(unused.get(identity(child))?.pop() ?? create(parent, child), child),
  );
  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function identity(description) {
  return `${description?.name} ${description?.key ?? ""}`;
}

function create(parent, { name }) {
  if (name === "#text") return document.createTextNode("");
  const isDrawing = name === "svg" || parent.namespaceURI === SVG;
  return isDrawing ? document.createElementNS(SVG, name) : document.createElement(name);
}

function patch(node, wanted) {
  const old = drawn.get(node);
  drawn.set(node, wanted);
  if (wanted.name === "#text") {
    if (old?.text !== wanted.text) node.data = wanted.text;
    return node;
  }
  for (const name in { ...old?.attributes, ...wanted.attributes }) {
    if (old?.attributes[name] !== wanted.attributes[name]) set(node, name, wanted.attributes[name]);
  }
  patchChildren(node, wanted.children);
  return node;
}

function set(element, name, value) {
  if (name.startsWith("on")) element[name] = value;
  else if (name === "style")
    element.style.cssText = value ?? ""; // The policy forbids the attribute itself.
  else if (name === "value") element.value = element === document.activeElement ? element.value : value;
  else if (value === false || value == null) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}
