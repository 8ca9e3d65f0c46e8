// Makes elements, and brings the page in line with them.
//
// Invariant: a string only ever becomes a text node or an attribute's value. Nothing parses markup.

const SVG_TAGS = new Set(["svg", "rect", "line", "text", "title"]);
const HANDLERS = ["onclick", "oninput", "onsubmit"];
// Characters that could hide or reorder what an approver reads.
const INVISIBLE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** `h("a.big", {href}, "text")`. Children may be nested lists; null, false and "" are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(visible(String(child)));
  }
  return element;
}

function visible(text) {
  return text.replace(INVISIBLE, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}

/**
 * Changes `live` to look like `wanted`, and touches only what differs, so that focus, selection
 * and scrolling survive an update. An element is reused only for one with the same `data-key`.
 */
export function patch(live, wanted) {
  if (live.nodeName !== wanted.nodeName || live.dataset?.key !== wanted.dataset?.key) {
    live.replaceWith(wanted);
  } else if (live instanceof Text) {
    if (live.data !== wanted.data) live.data = wanted.data;
  } else {
    patchAttributes(live, wanted);
    const [had, wants] = [[...live.childNodes], [...wanted.childNodes]];
    wants.forEach((child, index) => (had[index] ? patch(had[index], child) : live.append(child)));
    had.slice(wants.length).forEach((child) => child.remove());
  }
}

function patchAttributes(live, wanted) {
  for (const name of live.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) live.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (live.getAttribute(name) !== value) live.setAttribute(name, value);
  }
  for (const name of HANDLERS) live[name] = wanted[name];
}
