// What can be done to the tree. The menus, the keys and dragging all come here.

import { toast } from "../../../ui/toast.js";
import { applied, entriesOf, insert, landing, move, remove, set, unset } from "../draft/document.js";
import { askName } from "../forms/naming.js";
import { chooseScenario } from "./lookup.js";
import { KINDS, nodesOf } from "./nodes.js";
import { after, isMovable, MOVES, near, pathOf } from "./places.js";
import { renameEverywhere } from "./references.js";

let copied = null; // a node, also of another plan
let cutFrom = null; // the plan's name, if it was cut

export class Commands {
  /** `tree` has `selected` and `select(path)`. `edit()` puts the focus in the selected step's form. */
  constructor(draft, project, tree, edit) {
    Object.assign(this, { draft, project, tree, edit });
  }

  get node() {
    return this.tree.selected;
  }

  #make(edits, path) {
    this.draft.edit(() => edits);
    this.tree.select(path);
  }

  #freeName(base, taken = new Set(nodesOf(this.draft.document).map((node) => node.name))) {
    let name = base;
    for (let count = 2; taken.has(name); count++) name = `${base}_${count}`;
    taken.add(name);
    return name;
  }

  insert(value, place) {
    this.#make([insert(pathOf(place), value)], pathOf(place));
  }

  move(node, place) {
    if (place) this.#make([move(node.path, pathOf(place))], landing(node.path, pathOf(place)));
  }

  addScenario(name) {
    this.insert({ run: name }, near(this.node, { kind: "run" }));
  }

  add(kind) {
    const name = this.#freeName(kind);
    const value = {
      case: { case: this.project.variableNames(this.draft)[0] ?? "", when: [] },
      when: { equals: "", steps: [] },
      wait: { name, wait: { file: "" } },
      plan: { plan: "" },
      selector: "*",
    }[kind] ?? { name, [kind]: ["serial", "parallel", "graph"].includes(kind) ? [] : "" };
    this.insert(value, near(this.node, { kind }));
    this.edit();
  }

  get #case() {
    return near(this.node, { kind: "when" })?.parent;
  }

  #askHandlerName(title, submit, value) {
    const taken = entriesOf(this.draft.document.exceptions).map(([name]) => name);
    return askName(title, submit, { value, taken, hint: "A step names it under Exception, to run it on a failure." });
  }

  async addHandler() {
    const name = await this.#askHandlerName("New exception handler", "Add");
    if (name) this.#make([set(["exceptions", name], [])], ["exceptions", name]);
  }

  async renameHandler() {
    const [, old] = this.node.path;
    const name = await this.#askHandlerName(`Rename ${old}`, "Rename", old);
    if (name) this.#make(renameEverywhere(this.draft.document, "exceptions", old, name), ["exceptions", name]);
  }

  shift(direction) {
    if (isMovable(this.node)) this.move(this.node, MOVES[direction](this.node));
  }

  remove() {
    const { node } = this;
    if (node.kind === "root") return;
    const siblings = node.parent?.children ?? [];
    const at = siblings.indexOf(node);
    const next = siblings[at + 1] && isMovable(siblings[at + 1]) ? node : (siblings[at - 1] ?? node.parent);
    const edits = node.kind === "handler" ? unset(this.draft.document, node.path, 0) : [remove(node.path)];
    this.#make(edits, next?.path ?? []);
  }

  /** A cut step stays until it is pasted, so that it moves with its comments. */
  take(isCut) {
    if (!isMovable(this.node)) return;
    [copied, cutFrom] = [this.node, isCut ? this.draft.name : null];
    toast(`${isCut ? "Cut" : "Copied"} ${this.node.name}. Select its new place, and paste.`, "info");
  }

  paste() {
    if (!copied) return;
    const cut = cutFrom === this.draft.name && this.#stillThere(copied);
    if (cut === undefined) return toast(`${copied.name} has changed since you cut it. Cut it again.`, "warning");
    const place = near(this.node, cut || { kind: copied.kind });
    if (!place) return toast(`${copied.name} cannot go here. Select a ${copied.parent.kind} step.`, "warning");
    if (cutFrom && !cut) toast(`This is a copy: ${copied.name} is still in ${cutFrom}.`, "info");
    cutFrom = null;
    if (cut) this.move(cut, place);
    else this.insert(this.#copyOf(copied), place);
  }

  /** A name alone may have passed to another step, as those with a # do. */
  #stillThere({ name, value }) {
    const node = nodesOf(this.draft.document).find((each) => each.name === name);
    return JSON.stringify(node?.value) === JSON.stringify(value) ? node : undefined;
  }

  duplicate() {
    if (isMovable(this.node)) this.insert(this.#copyOf(this.node), after(this.node));
  }

  /** With names of its own. */
  #copyOf(node) {
    const taken = new Set(nodesOf(this.draft.document).map((each) => each.name));
    const within = (each) => [each, ...each.children.flatMap(within)];
    return within(node)
      .filter(({ value }) => typeof value?.name === "string")
      .map(({ value, path }) => set([...path.slice(node.path.length), "name"], this.#freeName(value.name, taken)))
      .reduce(applied, node.value);
  }

  addItems() {
    const item = (kind, more) => ({ ...KINDS[kind], label: KINDS[kind].name, action: () => this.add(kind), ...more });
    const needsPlace = (kind) => item(kind, { disabled: !near(this.node, { kind }) });
    const otherwise = () => [...this.#case.path, "else"];
    const lookUp = async () => {
      const name = await chooseScenario(this.project);
      if (name) this.addScenario(name);
      this.tree.focus();
    };
    return [
      item("run", { label: "Run scenario…", action: lookUp }),
      "-",
      ...["serial", "parallel", "graph"].map((kind) => item(kind)),
      needsPlace("selector"),
      "-",
      item("case"),
      needsPlace("when"),
      item("else", {
        disabled: !this.#case || "else" in this.#case.value,
        action: () => this.#make([set(otherwise(), [])], otherwise()),
      }),
      "-",
      ...["sql", "shell", "python", "wait", "plan"].map((kind) => item(kind)),
      "-",
      item("handler", { label: "Exception handler…", action: () => this.addHandler() }),
    ];
  }

  stepItems() {
    const { node } = this;
    const disabled = !isMovable(node);
    const mover = (direction, label) => ({
      label,
      disabled: disabled || !MOVES[direction](node),
      action: () => this.shift(direction),
    });
    return [
      mover("up", "Move up (Alt+↑)"),
      mover("down", "Move down (Alt+↓)"),
      mover("in", "Move into the step above (Alt+→)"),
      mover("out", "Move out (Alt+←)"),
      "-",
      { label: "Cut (Ctrl+X)", disabled, action: () => this.take(true) },
      { label: "Copy (Ctrl+C)", disabled, action: () => this.take(false) },
      { label: "Paste (Ctrl+V)", disabled: !copied, action: () => this.paste() },
      { label: "Duplicate (Ctrl+D)", disabled, action: () => this.duplicate() },
      "-",
      { label: "Delete (Del)", danger: true, disabled: node.kind === "root", action: () => this.remove() },
    ];
  }
}
