// The tab "Steps".

import { fill, h } from "../../lib/dom.js";
import { button } from "../../ui/button.js";
import { searchBox } from "../../ui/field.js";
import { menu } from "../../ui/menu.js";
import { statusName } from "../../ui/status.js";
import { allColumns, chooseColumns, chosenColumns } from "./columns.js";
import { stepGrid } from "./grid.js";

export function drawTree(run, panel, signal) {
  const handlers = () => run.steps.filter((step) => step.kind === "exception");
  const exceptions = button("Show exceptions", showExceptions, { kind: "quiet", icon: "bolt" });
  run.show(() => (exceptions.disabled = !handlers().length), signal);
  fill(panel, treeTools(run, signal, exceptions, h(".push", menu("Columns", columnItems, { kind: "quiet" }))));
  const grid = stepGrid(run, panel, signal, "Steps", () => {
    const chosen = chosenColumns();
    return { columns: allColumns(run).filter((column) => chosen.has(column.title)) };
  });

  function showExceptions() {
    run.filter({ find: "", status: "" });
    run.openOnly(run.steps.filter((step) => step.in_handler));
    run.select(handlers()[0]);
  }

  function choose(titles) {
    chooseColumns(titles);
    grid.update();
  }

  function columnItems() {
    const chosen = chosenColumns();
    const items = allColumns(run).map(({ title }) => {
      function action(isOn) {
        chosen[isOn ? "add" : "delete"](title);
        choose(chosen);
      }
      return { label: title, checked: chosen.has(title), stay: true, action };
    });
    const all = () => choose(items.map((item) => item.label));
    return [{ label: "Show all", action: all }, { label: "Show the usual", action: () => choose(null) }, "-", ...items];
  }
}

/** What the tree and the timeline share. */
export function treeTools(run, signal, ...more) {
  const oninput = () => run.filter({ find: find.value });
  const find = searchBox("Find a step", { oninput });
  const status = button("", () => run.filter({ status: "" }), { icon: "close", "aria-pressed": true });
  const only = status.appendChild(h("span"));
  run.show(() => {
    if (find.value !== run.find) find.value = run.find;
    status.hidden = !run.status;
    only.textContent = `Only ${statusName(run.status).toLowerCase()}`;
  }, signal);
  const expand = button("Expand all", () => run.openOnly(run.steps), { kind: "quiet", icon: "plus" });
  const collapse = button("Collapse all", () => run.openOnly([run.steps[0]]), { kind: "quiet", icon: "minus" });
  return h(".row.tools", find, status, expand, collapse, more);
}
