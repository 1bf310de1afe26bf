import { h } from "./dom.js";

// A spreadsheet runs a cell that begins like a formula. Where it expects semicolons, cells also begin after those,
// and after line breaks, whatever the quotes say.
const BEFORE_FORMULA = /(^|[;\t\r\n])(?=[ "]*[=+\-@＝＋－＠])/g;

function cell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(BEFORE_FORMULA, "$1'").replaceAll('"', '""')}"`;
}

/** The rows are objects with the same keys. The byte-order mark tells Excel that the file is UTF-8. */
export function downloadCsv(name, rows) {
  const lines = [Object.keys(rows[0] ?? {}), ...rows.map(Object.values)].map((row) => `${row.map(cell)}\r\n`);
  const href = URL.createObjectURL(new Blob(["\uFEFF", lines.join("")], { type: "text/csv" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
