// A run's tree with columns. Only the rows in sight are elements, so 10,000 steps cost no more than 50.

import { h, patch } from "../../lib/dom.js";
import { memory, onScrolled } from "../../lib/router.js";
import { icon } from "../../ui/icon.js";
import { empty } from "../../ui/states.js";
import { isLeaf, kindIcon } from "../parts/steps.js";
import { onViewport } from "./viewport.js";

const ROW = 28; // pixels, as in run.css
const SPARE_ROWS = 12;
const BRANCHING = ["case", "when"];

/** A condition begins with the key that a plan's file has for it, such as at_least. */
const inWords = ({ kind, subject }) => (kind === "when" ? subject?.replace(/^([a-z]+)_/, "$1 ") : subject) ?? "";

/**
 * `view()` gives the `columns` after the name, each { title, width, class, cell(step) }, and may give a `wanted` test
 * and an `order` of siblings. The focus stays on the grid itself, so it outlives rows that scroll out of sight.
 */
export function stepGrid(run, panel, signal, label, view) {
  const [head, body, nothing] = [h(".grid-head", { role: "row" }), h(".grid-body", { role: "rowgroup" }), h("div")];
  const attributes = { role: "treegrid", tabindex: 0, "aria-label": label, onclick, onkeydown };
  const grid = panel.appendChild(h(".grid", attributes, head, body, nothing));
  let rows, columns, followed;

  function update() {
    const { wanted = run.wanted, order, ...rest } = view();
    [rows, columns] = [run.outline(wanted, order), rest.columns];
    grid.style.setProperty("--columns", columns.map((column) => column.width).join(" "));
    grid.style.setProperty("--letters", run.nameLength);
    grid.ariaRowCount = rows.length + 1;
    body.style.height = `${rows.length * ROW}px`;
    const title = ({ title, class: name }) => h("div", { role: "columnheader", class: name }, title);
    patch(head, [{ title: "Step", class: "name" }, ...columns].map(title));
    patch(nothing, !rows.length && empty("No step matches", "Change what you are searching for, or the status."));
    if (followed !== run.selectedName) scrollTo(run.selected);
    followed = run.selectedName;
    drawRows();
  }

  function drawRows() {
    const first = Math.max(Math.floor(grid.scrollTop / ROW) - SPARE_ROWS, 0);
    const last = Math.ceil((grid.scrollTop + innerHeight) / ROW) + SPARE_ROWS;
    body.style.paddingTop = `${first * ROW}px`;
    patch(body, rows.slice(first, last).map((row, at) => drawRow(row, first + at)));
    grid.setAttribute("aria-activedescendant", body.querySelector("[aria-selected=true]")?.id ?? "");
  }

  function drawRow({ step, depth, isOpen }, index) {
    const state = { "aria-level": depth + 1, "aria-expanded": isOpen, "aria-selected": step === run.selected };
    const name = h(
      ".name",
      { role: "rowheader", title: `${step.name} (${step.kind})`, style: { "--depth": depth } },
      h("span.twisty", isOpen !== undefined && icon(isOpen ? "down" : "right")),
      kindIcon(step),
      h("span", step.name, BRANCHING.includes(step.kind) && h("span.subject", ` ${inWords(step)}`)),
    );
    const cells = columns.map((column) => h("div", { role: "gridcell", class: column.class }, column.cell(step)));
    const own = { id: `step-${step.id}`, "data-key": step.id, "aria-rowindex": index + 2, ...state };
    return h(".grid-row", { role: "row", class: !isLeaf(step) && "branch", ...own }, name, cells);
  }

  const indexOf = (step) => rows.findIndex((row) => row.step === step);

  function scrollTo(step, margin = 0) {
    const [top, room] = [indexOf(step) * ROW, grid.clientHeight - head.offsetHeight - ROW];
    if (top < 0) return;
    if (top < grid.scrollTop) grid.scrollTop = top;
    else if (top > grid.scrollTop + room) grid.scrollTop = top - Math.floor((room * (1 - margin)) / ROW) * ROW;
  }

  function onclick({ target }) {
    const step = run.steps[target.closest(".grid-row")?.dataset.key];
    if (!step || target.closest("a")) return;
    if (target.closest(".twisty") && run.children[step.id]) run.toggle(step);
    else run.select(step);
  }

  function onkeydown(event) {
    const at = indexOf(run.selected);
    const [{ step, isOpen } = {}, page] = [rows[at], Math.floor(grid.clientHeight / ROW) - 1];
    const moveTo = (index) => run.select(rows[Math.max(0, Math.min(index, rows.length - 1))]?.step);
    const action = {
      ArrowDown: () => moveTo(at + 1),
      ArrowUp: () => moveTo(at - 1),
      PageDown: () => moveTo(at + page),
      PageUp: () => moveTo(at - page),
      Home: () => moveTo(0),
      End: () => moveTo(rows.length),
      ArrowRight: isOpen !== undefined && (() => (isOpen ? moveTo(at + 1) : run.toggle(step))),
      ArrowLeft: step && (() => (isOpen ? run.toggle(step) : run.select(run.steps[step.parent ?? 0]))),
      Enter: () => document.querySelector(".inspector").focus(),
      Escape: () => run.select(null),
    }[event.key];
    if (!action || event.altKey) return;
    event.preventDefault();
    action();
  }

  followed = run.selectedName;
  run.show(update, signal);
  onViewport(grid, signal, drawRows);
  requestAnimationFrame(() => {
    if (signal.aborted) return;
    const before = memory()[label];
    if (before && before.followed === followed) grid.scrollTo(before);
    else scrollTo(run.focus, 0.5); // by now it has a size
    const note = () => (memory()[label] = { followed, top: grid.scrollTop, left: grid.scrollLeft });
    onScrolled(grid, signal, note);
    run.show(note, signal);
  });
  return { element: grid, update };
}
