// The Steps tab: the scenarios, the tree, and the selected step's form.

import { fill, h } from "../../../lib/dom.js";
import { currentQuery, setQuery } from "../../../lib/router.js";
import { button } from "../../../ui/button.js";
import { searchBox } from "../../../ui/field.js";
import { menu, openMenu } from "../../../ui/menu.js";
import { formPane } from "../forms/pane.js";
import { Commands } from "./commands.js";
import { allowDragging } from "./dragging.js";
import { inspector } from "./inspector.js";
import { lookup } from "./lookup.js";
import { nodeAt, nodesOf } from "./nodes.js";
import { isAboutSteps, Tree } from "./tree.js";

const SHIFTS = { ArrowUp: "up", ArrowDown: "down", ArrowLeft: "out", ArrowRight: "in" };

/** `view` is what outlasts the tab: the `closed` branches, and the `path` of the selected step. */
export function stepsTab(panel, signal, { draft, project, view }) {
  const canEdit = !draft.source.read_only;
  const [tree, pane] = [new Tree(draft, view.closed, signal), formPane(draft, signal, "The selected step")];
  const commands = new Commands(draft, project, tree, pane.focus);
  const search = searchBox("Find a step", { oninput: () => tree.search(search.value) });
  const thenFocus = (items) => items.map((item) => (item.action ? { ...item, action: () => act(item) } : item));
  const adder = menu("Add step", () => thenFocus(commands.addItems()), { icon: "plus" });
  const toolbar = h(
    ".row.toolbar",
    canEdit && [adder, menu("Step", () => thenFocus(commands.stepItems()))],
    search,
    button("Expand all", () => tree.openAll(true), { kind: "quiet" }),
    button("Collapse all", () => tree.openAll(false), { kind: "quiet" }),
  );
  const help = h("small.optional", "Drag steps, or move them with Alt and the arrows. A adds a step, Enter edits it.");

  function act(item) {
    tree.focus();
    return item.action();
  }

  function inspect() {
    const node = tree.selected;
    const owns = (finding) => isAboutSteps(finding) && nodeAt(draft.document, finding.path) === tree.selected;
    view.path = node.path;
    pane.show(node.path, (form) => inspector(form, tree.selected, { project, commands }), owns);
    remember();
  }

  const remember = () => draft.document && setQuery({ step: view.path.length ? tree.selected.name : null });

  function onkeydown(event) {
    const withControl = { x: () => commands.take(true), c: () => commands.take(false) };
    Object.assign(withControl, { v: () => commands.paste(), d: () => commands.duplicate() });
    const plain = { a: () => adder.click(), Delete: () => commands.remove(), Backspace: () => commands.remove() };
    const shift = event.key in SHIFTS && (() => commands.shift(SHIFTS[event.key]));
    const action = event.altKey ? shift : (event.ctrlKey || event.metaKey ? withControl : plain)[event.key];
    if (event.key === "Enter") pane.focus();
    else if (action && canEdit) action();
    else return;
    event.preventDefault();
  }

  function oncontextmenu(event) {
    event.preventDefault();
    tree.select((tree.rowAt(event).node ?? tree.selected).path);
    openMenu(tree.element.querySelector('[aria-selected="true"]'), thenFocus(commands.stepItems()));
  }

  tree.element.addEventListener("select", inspect);
  tree.element.addEventListener("unfilter", () => (search.value = ""));
  tree.element.addEventListener("keydown", onkeydown);
  pane.element.addEventListener("change", remember);
  pane.element.addEventListener("keydown", (event) => event.key === "Escape" && tree.focus());
  if (canEdit) {
    allowDragging(tree, commands);
    tree.element.addEventListener("contextmenu", oncontextmenu);
  }
  const scenarios = canEdit && lookup(project, (name) => commands.addScenario(name));
  const middle = h(".tree-pane", toolbar, tree.element, canEdit && help);
  fill(panel, h(".plan-bench", { class: canEdit && "editable" }, scenarios, middle, pane.element));
  const named = nodesOf(draft.document).find((node) => node.name === currentQuery().step);
  tree.select(named?.path ?? view.path);

  function reveal({ path }) {
    tree.select(nodeAt(draft.document, path).path);
    pane.focus();
  }

  return { reveal, focus: () => tree.focus() };
}
