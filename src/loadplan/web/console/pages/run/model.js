// A run as its page knows it: the server's steps, and what the user has opened, selected and searched for.

import { api } from "../../lib/api.js";
import { every, watch } from "../../lib/live.js";
import { memory, setQuery } from "../../lib/router.js";
import { isLeaf } from "../parts/steps.js";

const FEW_STEPS = 300; // so few start with every branch open
const IDLE_SECONDS = 5;

export class Run extends EventTarget {
  steps = []; // by id
  ids = new Map(); // by name
  children = []; // the ids under each
  opened = (memory().opened ??= new Set());
  nameLength = 0; // of the longest with its indentation, in letters
  isFailureBrief = false;
  failedSession = null;
  #depths = [];

  constructor(key, query, signal) {
    super();
    Object.assign(this, { key, signal, selectedName: query.step, find: query.find ?? "", status: query.status ?? "" });
  }

  get(path, values) {
    return api.get(path, { ...this.key, ...values }, { signal: this.signal });
  }

  /** Calls `draw` now and after each change. */
  show(draw, signal = this.signal) {
    this.addEventListener("change", draw, { signal });
    draw();
  }

  changed() {
    this.dispatchEvent(new Event("change"));
  }

  async load() {
    const [answer] = await Promise.all([this.get("/runs/steps"), this.#readDetail()]);
    const isNew = !this.opened.size;
    this.#take(answer);
    const troubled = this.steps.filter((step) => ["error", "running"].includes(step.status));
    const first = this.steps.length <= FEW_STEPS ? this.steps : [this.steps[0], ...troubled];
    if (isNew) first.forEach((step) => this.opened.add(step.id));
    if (isNew && this.selected) this.reveal(this.selected);
    this.#follow();
  }

  async #follow() {
    const steps = (answer) => this.#take(answer);
    every(1, this.signal, () => !this.summary.end && this.changed()); // durations grow
    if (!this.summary.end) await watch("/runs/steps/events", this.key, this.signal, { steps });
    every(IDLE_SECONDS, this.signal, () => this.refresh()); // someone else may mark a step, or restart
  }

  async refresh() {
    const answer = await this.get("/runs/steps", { since: this.cursor });
    if (answer.changed || this.#isDetailStale()) this.#take(answer);
  }

  async #readDetail() {
    const detail = await this.get("/runs/detail");
    const session = detail.failure?.session_id;
    const found = session && (await api.get("/sessions/detail", { session }, { signal: this.signal }));
    Object.assign(this, { detail, failedSession: found });
  }

  #isDetailStale() {
    const { run, runs } = this.detail;
    return run.status !== this.summary.status || runs.length !== this.latestRun;
  }

  #take({ cursor, run, latest_run, loaders, expected_end, overdue, marks, columns, steps }) {
    const isFirst = !this.steps.length;
    Object.assign(this, { cursor, summary: run, latestRun: latest_run, loaders, expectedEnd: expected_end, overdue });
    this.marks = new Map(marks.map((mark) => [mark.step, mark]));
    const blank = Object.fromEntries(columns.map((name) => [name, null])); // so that all steps have one shape
    for (const cells of steps) {
      const step = { ...blank };
      columns.forEach((name, at) => (step[name] = cells[at]));
      if (!this.steps[step.id]) this.#add(step, isFirst);
      this.steps[step.id] = step;
    }
    // If this read fails, the next refresh makes it again.
    if (this.#isDetailStale()) this.#readDetail().then(() => this.changed(), () => {});
    this.changed();
  }

  #add({ id, name, parent }, isFirst) {
    this.ids.set(name, id);
    this.#depths[id] = parent === null ? 0 : this.#depths[parent] + 1;
    this.nameLength = Math.max(this.nameLength, name.length + 2 * this.#depths[id]);
    if (!isFirst) this.opened.add(id); // a handler that is invoked while the page is open
    if (parent !== null) (this.children[parent] ??= []).push(id);
  }

  named(name) {
    return this.steps[this.ids.get(name)];
  }

  get selected() {
    return this.named(this.selectedName);
  }

  /** What a view scrolls to when it opens. */
  get focus() {
    return this.selected ?? this.named(this.detail.failure?.step);
  }

  get isLatest() {
    return this.summary.run === this.latestRun;
  }

  select(step) {
    this.selectedName = step?.name;
    if (step) this.reveal(step);
    this.changed();
    setQuery({ step: this.selectedName });
  }

  filter(changes) {
    Object.assign(this, changes);
    setQuery(changes);
    this.changed();
  }

  /** The test that a step must pass to be listed, if there is a filter. */
  get wanted() {
    const [text, status] = [this.find.trim().toLowerCase(), this.status];
    if (!text && !status) return null;
    return (step) => (!status || (step.status === status && isLeaf(step))) && step.name.toLowerCase().includes(text);
  }

  foldFailure() {
    this.isFailureBrief = !this.isFailureBrief;
    this.changed();
  }

  reveal(step) {
    for (let id = step.parent; id !== null; id = this.steps[id].parent) this.opened.add(id);
  }

  toggle({ id }) {
    if (!this.opened.delete(id)) this.opened.add(id);
    this.changed();
  }

  /** Opens these steps and the branches that lead to them, and closes all others. */
  openOnly(steps) {
    this.opened.clear();
    for (const step of steps) {
      this.opened.add(step.id);
      this.reveal(step);
    }
    this.changed();
  }

  /** The rows of the tree, each { step, depth, isOpen }. With `wanted`, those that pass it and their ancestors. */
  outline(wanted, order) {
    const [rows, kept] = [[], new Set()];
    for (const step of wanted ? this.steps.filter(wanted) : []) {
      for (let id = step.id; id !== null && !kept.has(id); id = this.steps[id].parent) kept.add(id);
    }
    const visit = (step, depth) => {
      if (wanted && !kept.has(step.id)) return;
      const isOpen = this.children[step.id] && (Boolean(wanted) || this.opened.has(step.id));
      rows.push({ step, depth, isOpen });
      const children = isOpen ? this.children[step.id].map((id) => this.steps[id]) : [];
      (order ? children.sort(order) : children).forEach((child) => visit(child, depth + 1));
    };
    visit(this.steps[0], 0);
    return rows;
  }
}
