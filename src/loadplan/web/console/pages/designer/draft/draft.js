// A file with its unsaved changes.
//
// Each state is made from the one before, by edits or by typing. Edits show at once in its `document`; the server
// then makes them in the text, and checks it. Typed text goes the other way, and gets its document from the check.
// Events: "change" for anything new, and "jump" when what is on the page no longer shows the state. After an undo or
// a redo, its `detail` is the path of what changed.

import { api } from "../../../lib/api.js";
import { toastError } from "../../../ui/toast.js";
import { applied, landing, widened } from "./document.js";

const PAUSE = 250; // milliseconds without a change before a check

export class Draft extends EventTarget {
  #states;
  #at;
  #timer;
  #checking = null;

  /** `kind` is "plan" or "scenario". `later` are states that follow the source's. */
  constructor(kind, source, later = []) {
    super();
    Object.assign(this, { kind, name: source.name, route: `/designs/${kind}`, trouble: null });
    this.restart(source, later);
  }

  restart(source, later = []) {
    this.source = source;
    this.#states = [{ text: source.text, document: source.document }, ...later];
    this.#jump(later.length);
  }

  get state() {
    return this.#states[this.#at];
  }

  get document() {
    return this.state.document;
  }

  get findings() {
    return this.state.findings ?? [];
  }

  get isDirty() {
    return this.state.text !== this.source.text;
  }

  /** Whether the last check found another file than the one that was read, or none. */
  get isStale() {
    return this.state.check !== undefined && this.state.check.stamp !== this.source.stamp;
  }

  get canUndo() {
    return this.#at > 0;
  }

  get canRedo() {
    return this.#at < this.#states.length - 1;
  }

  /** The last known text, and the edits since. */
  pending(end = this.#at) {
    const start = this.#states.findLastIndex((state, index) => index <= end && state.text !== undefined);
    const edits = this.#states.slice(start + 1, end + 1).flatMap((state) => state.edits);
    return { start, text: this.#states[start].text, edits };
  }

  /** `make(document)` gives the edits. Changes in a row with the same `group` replace each other, as in typing. */
  edit(make, group) {
    const base = this.#base(group);
    const { document, findings } = this.#states[base];
    const edits = widened(document, make(document));
    if (!edits.length) {
      this.#states.length = base + 1; // the changes have cancelled out, and leave nothing to undo
      return this.#go(base);
    }
    const keepsPlaces = edits.every(({ op, path }) => op === "set" || typeof path.at(-1) === "string");
    const shown = keepsPlaces ? (this.state.findings ?? findings) : [];
    this.#push({ edits, group, document: edits.reduce(applied, document), findings: shown });
  }

  type(text, group) {
    this.#push({ text, group, findings: this.findings });
  }

  undo() {
    if (this.canUndo) this.#jump(this.#at - 1, this.state.edits?.at(-1)?.path);
  }

  redo() {
    if (!this.canRedo) return;
    const edit = this.#states[this.#at + 1].edits?.at(-1);
    this.#jump(this.#at + 1, edit?.to ? landing(edit.path, edit.to) : edit?.path);
  }

  #base(group) {
    return group && group === this.state.group && !this.canRedo ? this.#at - 1 : this.#at;
  }

  #push(state) {
    this.#states = [...this.#states.slice(0, this.#base(state.group) + 1), state];
    this.#go(this.#states.length - 1);
  }

  #jump(at, path) {
    this.#go(at, new CustomEvent("jump", { detail: path }));
  }

  #go(at, event) {
    this.#at = at;
    if (event) this.dispatchEvent(event);
    this.dispatchEvent(new Event("change"));
    this.checkSoon();
  }

  /** With `anew`, also if it has been checked: other files may have changed since. */
  checkSoon({ anew } = {}) {
    if (anew) for (const state of this.#states) delete state.check;
    clearTimeout(this.#timer);
    if (!this.source.read_only) this.#timer = setTimeout(() => this.checked().catch(() => {}), PAUSE);
  }

  /** Resolves to the check of the present state. One check is under way at a time. */
  async checked() {
    while (!this.state.check) {
      await (this.#checking ??= this.#catchUp().finally(() => {
        this.#checking = null;
        this.dispatchEvent(new Event("change"));
      }));
    }
    return this.state.check;
  }

  /** A draft that nobody has touched becomes the file as it is now. */
  async #follow() {
    const source = await api.get(this.route, { name: this.name });
    if (this.#states.length === 1) this.restart(source);
  }

  async #catchUp(end = this.#at) {
    const [state, { start, text, edits }] = [this.#states[end], this.pending(end)];
    try {
      const check = await api.post(`${this.route}/check`, { name: this.name, text, ...(edits.length && { edits }) });
      const findings = [...check.mistakes, ...check.warnings.map((each) => ({ ...each, isWarning: true }))];
      const document = state.document === undefined ? check.document : state.document;
      Object.assign(state, { text: check.text, document, findings, check: { ...check, document } });
      this.trouble = null;
      if (this.isStale && check.stamp && this.#states.length === 1) await this.#follow();
    } catch (error) {
      if (error.status !== 400 || !edits.length) throw (this.trouble = error);
      if (this.#states[end] !== state) return;
      if (end > start + 1) return this.#catchUp(start + 1); // to find the edit that the text cannot take
      toastError(error);
      this.#states.length = end;
      this.#jump(Math.min(this.#at, end - 1));
    }
  }
}
