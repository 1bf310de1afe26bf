// Draws the rows that are in view, so a plan's size does not matter. The focus stays on the tree itself.

import { h, patch } from "../../../lib/dom.js";
import { plural } from "../../../lib/format.js";
import { icon } from "../../../ui/icon.js";
import { badge } from "../../../ui/status.js";
import { samePath } from "../draft/document.js";
import { SETTINGS } from "../forms/settings.js";
import { KINDS, marks, nodeAt, nodesOf, summary } from "./nodes.js";
import { isMovable } from "./places.js";

const ROW = matchMedia("(pointer: coarse)").matches ? 38 : 30;
const SPARE = 10; // rows drawn beyond each edge

/** It sends "select" from its element when another step is selected. `closed` holds the names of closed nodes. */
export class Tree {
  #path = [];
  #search = "";
  #sheet = h(".rows");
  rows = [];
  element = h(".step-tree", { role: "tree", tabindex: 0, "aria-label": "Steps", style: { "--row": `${ROW}px` } });

  constructor(draft, closed, signal) {
    Object.assign(this, { draft, closed });
    this.element.append(this.#sheet);
    this.element.addEventListener("scroll", () => this.#draw());
    this.element.addEventListener("click", (event) => this.#click(event));
    this.element.addEventListener("keydown", (event) => this.#walk(event));
    draft.addEventListener("change", () => this.refresh(), { signal });
    const sizes = new ResizeObserver(() => this.#scrollToSelected());
    sizes.observe(this.element);
    signal.addEventListener("abort", () => sizes.disconnect());
    this.refresh();
  }

  get selected() {
    return nodeAt(this.draft.document, this.#path);
  }

  focus() {
    this.element.focus({ preventScroll: true });
  }

  rowAt(event) {
    const offset = (event.clientY - this.#sheet.getBoundingClientRect().top) / ROW;
    return { node: this.rows[Math.floor(offset)], part: offset % 1 };
  }

  isOpen = (node) => Boolean(this.#search) || !this.closed.has(node.name);

  select(path) {
    this.#path = nodeAt(this.draft.document, path).path;
    for (let above = this.selected.parent; above; above = above.parent) this.closed.delete(above.name);
    this.refresh();
    if (!this.rows.includes(this.selected)) this.search("");
    this.#scrollToSelected();
    this.element.dispatchEvent(new Event("select"));
  }

  #scrollToSelected() {
    if (!this.draft.document) return;
    const [top, view] = [this.rows.indexOf(this.selected) * ROW, this.element];
    if (top >= 0) view.scrollTop = Math.min(top, Math.max(view.scrollTop, top + ROW - view.clientHeight));
    this.#draw();
  }

  /** Shows only the steps whose name or summary holds the text, and those above them. */
  search(text) {
    this.#search = text.trim().toLowerCase();
    if (!text) this.element.dispatchEvent(new Event("unfilter"));
    this.refresh();
  }

  openAll(isOpen) {
    this.closed.clear();
    if (!isOpen) for (const node of nodesOf(this.draft.document)) if (node.parent) this.closed.add(node.name);
    let top = this.selected;
    while (!isOpen && top.depth > 1) top = top.parent;
    this.select(top.path);
  }

  refresh() {
    const { document, findings } = this.draft;
    if (!document) return;
    const [nodes, shown] = [nodesOf(document), new Set()];
    for (const node of nodes) {
      if (!this.#search) {
        if (!node.parent || (shown.has(node.parent) && this.isOpen(node.parent))) shown.add(node);
      } else if (`${node.name} ${summary(node)}`.toLowerCase().includes(this.#search) || node.kind === "root") {
        for (let each = node; each && !shown.has(each); each = each.parent) shown.add(each);
      }
    }
    this.rows = nodes.filter((node) => shown.has(node));
    // A finding in a closed branch shows on that branch.
    this.found = Map.groupBy(findings.filter(isAboutSteps), ({ path }) => {
      let node = nodeAt(document, path);
      while (node.parent && !shown.has(node)) node = node.parent;
      return node;
    });
    this.#sheet.style.height = `${this.rows.length * ROW}px`;
    this.#draw();
  }

  #draw() {
    if (!this.draft.document) return;
    const first = Math.max(0, Math.floor(this.element.scrollTop / ROW) - SPARE);
    const inView = this.rows.slice(first, first + Math.ceil(innerHeight / ROW) + 2 * SPARE);
    const { selected } = this;
    patch(this.#sheet, inView.map((node, index) => this.#row(node, first + index, node === selected)));
    this.element.setAttribute("aria-activedescendant", `step${this.rows.indexOf(selected)}`);
  }

  #row(node, index, isSelected) {
    const found = this.found.get(node) ?? [];
    const mistakes = found.filter((each) => !each.isWarning).length;
    const verdict = mistakes ? ["error", plural(mistakes, "mistake")] : ["warning", plural(found.length, "warning")];
    const attributes = {
      role: "treeitem",
      id: `step${index}`,
      class: node.isOff && "off",
      draggable: String(isMovable(node) && !this.draft.source.read_only),
      style: { top: `${index * ROW}px`, "--depth": node.depth },
      "data-key": `row ${index}`,
      "data-name": node.name,
      "aria-level": node.depth + 1,
      "aria-selected": isSelected,
      "aria-expanded": node.children.length ? this.isOpen(node) : null,
    };
    const kind = KINDS[node.kind];
    const note = summary(node) || (node.list && !node.children.length && "empty");
    return h(
      ".step-row",
      attributes,
      h("span.twisty", node.children.length > 0 && icon(this.isOpen(node) ? "down" : "right")),
      icon(kind.icon),
      h("span.name", { class: node.list && "holder" }, node.name),
      h("span.note", note),
      found.length > 0 && badge(...verdict),
      h("span.marks.optional", marks(node).map((text) => h("span.tag", text))),
      h("span.kind.optional", kind.name),
    );
  }

  #toggle(node) {
    if (!this.closed.delete(node.name)) this.closed.add(node.name);
    this.select(node.path);
  }

  #click(event) {
    const { node } = this.rowAt(event);
    if (node?.children.length && event.target.closest(".twisty")) this.#toggle(node);
    else if (node && !samePath(node.path, this.selected.path)) this.select(node.path);
  }

  #walk(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const { selected: node, rows } = this;
    const [at, page] = [rows.indexOf(node), Math.floor(this.element.clientHeight / ROW)];
    const to = { ArrowUp: at - 1, ArrowDown: at + 1, PageUp: at - page, PageDown: at + page, Home: 0, End: Infinity };
    const isOpen = node.children.length > 0 && this.isOpen(node);
    if (event.key in to) this.select(rows[Math.max(0, Math.min(to[event.key], rows.length - 1))].path);
    else if (event.key === "ArrowLeft") isOpen ? this.#toggle(node) : this.select(node.parent?.path ?? node.path);
    else if (event.key !== "ArrowRight") return;
    else if (node.children.length) isOpen ? this.select(node.children[0].path) : this.#toggle(node);
    event.preventDefault();
  }
}

const ELSEWHERE = new Set(["variables", "schedules", "notify", ...SETTINGS]);

/** The rest of a plan's own keys are properties of root_step. */
export const isAboutSteps = ({ path }) => Boolean(path) && !ELSEWHERE.has(path[0]);
