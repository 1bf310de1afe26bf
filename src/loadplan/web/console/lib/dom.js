// Builds elements. A string only ever becomes text, so nothing that a user wrote can become markup.

const PROPERTIES = new Set(["value", "checked", "selected", "indeterminate"]);

/**
 * h("a.button.primary", { href, onclick }, "Text", child, [more]). The attributes are optional. Children and
 * attributes that are null, undefined or false are left out. `class` may be a list, and `style` is an object.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

function build(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.classList.add(...classes);
  element.append(...present(rest)); // first, since a select's value needs its options
  for (const [name, value] of Object.entries(attributes)) set(element, name, value);
  return element;
}

function set(element, name, value) {
  if (value == null) return;
  if (name.startsWith("aria-")) element.setAttribute(name, value);
  else if (PROPERTIES.has(name)) element[name] = value;
  else if (value === false) return;
  else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
  else if (name === "class") element.classList.add(...[value].flat().filter(Boolean));
  else if (name === "style") Object.entries(value).forEach((entry) => element.style.setProperty(...entry));
  else element.setAttribute(name, value === true ? "" : value);
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}

/** Replaces all that is in `parent`. */
export function fill(parent, ...children) {
  parent.replaceChildren(...present(children));
  return parent;
}

/**
 * As `fill`, for what is drawn again and again: nodes that look the same stay, and with them focus, scroll position
 * and selected text. A node that stays keeps its old listeners, so give it a `data-key` that names all they depend on.
 */
export function patch(parent, ...children) {
  const keyed = new Map([...parent.children].map((node) => [node.dataset.key, node]));
  let place = parent.firstChild;
  for (const child of present(children)) {
    const fresh = child instanceof Node ? child : new Text(child);
    const key = fresh.dataset?.key;
    const old = key ? keyed.get(key) : place?.dataset?.key ? null : place;
    if (old?.nodeName === fresh.nodeName && old.classList?.[0] === fresh.classList?.[0]) {
      while (place !== old) place = discard(place, keyed);
      place = old.nextSibling;
      if (old !== fresh) update(old, fresh);
    } else {
      parent.insertBefore(fresh, place);
    }
  }
  while (place) place = discard(place, keyed);
  return parent;
}

function discard(node, keyed) {
  const next = node.nextSibling;
  keyed.delete(node.dataset?.key);
  node.remove();
  return next;
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value; // the security policy forbids the attribute
    else old.setAttribute(name, value);
  }
  patch(old, [...fresh.childNodes]);
}

let lastId = 0;
export const newId = () => `id${++lastId}`;

/** At the top of a page's module: `await loadStyles(import.meta.resolve("./page.css"))`. */
export function loadStyles(href) {
  const link = document.head.appendChild(h("link", { rel: "stylesheet", href }));
  return new Promise((done) => Object.assign(link, { onload: done, onerror: done }));
}
