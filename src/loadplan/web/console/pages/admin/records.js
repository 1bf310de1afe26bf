// A table whose rows become cards on a phone, so that their buttons stay in reach.

import { h, loadStyles } from "../../lib/dom.js";
import { table } from "../../ui/table.js";

await loadStyles(import.meta.resolve("./records.css"));

export function records(columns, rows, options) {
  const element = table(columns, rows, options);
  element.classList.add("records");
  for (const cell of element.querySelectorAll("td")) {
    const { title } = columns[cell.cellIndex];
    if (cell.cellIndex > 0 && typeof title === "string") cell.dataset.title = title;
  }
  return element;
}

export const actionsColumn = (buttons) => ({
  title: h("span.unseen", "Actions"),
  cell: (row) => h(".row-actions", buttons(row)),
});
