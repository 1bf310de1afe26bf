import { h } from "../lib/dom.js";

/**
 * Each column is { title, cell(row), class }, where the class may be "number", "nowrap", "clip" (one line of what
 * room is left) or "optional" (not on a phone). `key(row)` tells rows apart for `patch`. On a phone, each row of a
 * `stacked` table flows over a few lines, where a "wide" cell has one to itself and a "titled" one follows its title.
 */
export function table(columns, rows, { label, key, stacked } = {}) {
  const head = h("tr", columns.map((column) => h("th", { scope: "col", class: column.class }, column.title)));
  const looks = columns.map(({ class: name, title }) => ({ class: name, "data-title": stacked && title }));
  const cells = (row) => columns.map((column, at) => h("td", looks[at], column.cell(row)));
  const body = rows.map((row) => h("tr", { "data-key": key?.(row) }, cells(row)));
  const whole = h("table", { "aria-label": label }, h("thead", head), h("tbody", body));
  return h(".table", { class: stacked && "stacked" }, whole);
}

/** A name in a cell. It breaks only if it is so long that it would push other columns out of sight. */
export const named = (...content) => h(".named", content);

/** Pairs of [name, value]. Those without a value are left out. */
export function facts(pairs) {
  const known = pairs.filter((pair) => pair && pair[1] != null && pair[1] !== "" && pair[1] !== false);
  return h("dl.facts", known.map(([name, value]) => h("div", { "data-key": name }, h("dt", name), h("dd", value))));
}
