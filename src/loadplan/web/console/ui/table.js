import { h } from "../lib/dom.js";

/**
 * Each column is { title, cell(row), class }, where the class may be "number", "nowrap", "clip" (one line of what
 * room is left) or "optional" (not on a phone). `key(row)` tells rows apart for `patch`.
 */
export function table(columns, rows, { label, key } = {}) {
  const head = h("tr", columns.map((column) => h("th", { scope: "col", class: column.class }, column.title)));
  const cells = (row) => columns.map((column) => h("td", { class: column.class }, column.cell(row)));
  const body = rows.map((row) => h("tr", { "data-key": key?.(row) }, cells(row)));
  return h(".table", h("table", { "aria-label": label }, h("thead", head), h("tbody", body)));
}

/** Pairs of [name, value]. Those without a value are left out. */
export function facts(pairs) {
  const known = pairs.filter((pair) => pair && pair[1] != null && pair[1] !== "" && pair[1] !== false);
  return h("dl.facts", known.map(([name, value]) => h("div", { "data-key": name }, h("dt", name), h("dd", value))));
}
