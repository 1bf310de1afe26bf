// Dragging steps about the tree, and scenarios into it. A row's edges mean before and after it; its middle, inside.

import { h } from "../../../lib/dom.js";
import { after, before, firstFit, inside } from "./places.js";

const TYPE = "application/x-loadplan-step";
let carried = null; // a node, or { kind, value } for a new step

export function carry(event, step) {
  carried = step;
  event.dataTransfer.setData(TYPE, step.kind);
  event.dataTransfer.effectAllowed = step.path ? "move" : "copy";
}

export function allowDragging(tree, commands) {
  const view = tree.element;
  const mark = h("div");

  /** The place under the pointer, and the row and edge that show it. */
  function target(event) {
    if (!carried || !event.dataTransfer.types.includes(TYPE)) return {};
    const { node, part } = tree.rowAt(event);
    if (!node) return { place: firstFit(carried, inside(tree.rows[0])), row: tree.rows[0], edge: "inside" };
    const isOpen = node.children.length > 0 && tree.isOpen(node);
    const places = { before: before(node), inside: inside(node), after: isOpen ? inside(node, 0) : after(node) };
    const half = part < 0.5 ? "before" : "after";
    const order = part < 0.25 || part > 0.75 ? [half, "inside"] : ["inside", half];
    const edge = order.find((each) => firstFit(carried, places[each]));
    return { place: places[edge], row: node, edge };
  }

  function show({ place, row, edge } = {}) {
    if (!place) return mark.remove();
    mark.className = `drop-mark ${edge}`;
    mark.style.setProperty("--index", tree.rows.indexOf(row));
    mark.style.setProperty("--depth", place.parent.depth + (edge === "inside" ? 0 : 1));
    if (!mark.isConnected) view.append(mark);
  }

  function over(event) {
    const found = target(event);
    if (found.place) event.preventDefault();
    show(found);
  }

  view.addEventListener("dragstart", (event) => {
    const name = event.target.dataset?.name;
    if (name !== undefined) carry(event, tree.rows.find((node) => node.name === name));
  });
  view.addEventListener("dragenter", over);
  view.addEventListener("dragover", over);
  view.addEventListener("dragleave", () => show());
  view.addEventListener("drop", (event) => {
    const { place } = target(event);
    show();
    if (!place) return;
    event.preventDefault();
    if (carried.path) commands.move(carried, place);
    else commands.insert(carried.value, place);
    carried = null;
    tree.focus();
  });
}
