// The parts that pages are laid out with.

import { h } from "../lib/dom.js";

/** Also names the browser's tab. `trail` is a list of [text, address] that leads to the page. */
export function pageHead(title, { trail = [], beside, actions } = {}) {
  document.title = `${title} · loadplan`;
  const crumbs = trail.map(([text, href]) => h("a", { href }, text));
  return h(
    "header.page-head",
    crumbs.length > 0 && h("nav.trail", { "aria-label": "Breadcrumbs" }, crumbs),
    h(".row", h("h1", title), beside, h(".row.actions", actions)),
  );
}

export function section(title, content, ...actions) {
  return h("section.section", { "data-key": title, "aria-label": title }, h(".row", h("h2", title), actions), content);
}
