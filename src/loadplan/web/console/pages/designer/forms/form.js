// Controls that are bound to places in a draft's document. An empty one removes its key, so files stay short.

import { fill, h, newId } from "../../../lib/dom.js";
import { label as labelOf, sentence } from "../../../lib/format.js";
import { button } from "../../../ui/button.js";
import { checkbox, field, input, pairsOf, select } from "../../../ui/field.js";
import { statusIcon, tone } from "../../../ui/status.js";
import { entriesOf, isTrue, listOf, set, startsWith, unset, valueAt } from "../draft/document.js";
import { statusOf } from "../draft/frame.js";

const ITEM = /\s*(?:"((?:[^"]|"")*)"\s*(?=,|$)|([^,]+))/g;
const spelled = (text) => text.toLowerCase().replace(/[- ]/g, "_");
const asText = (value) => (value == null ? "" : typeof value === "string" ? value : JSON.stringify(value));
const quoted = (text) => (/^$|[,"]|^\s|\s$/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
const datalist = (values) => h("datalist", { id: newId() }, values.map((value) => h("option", { value })));
const itemOf = ([, inQuotes, plain]) => inQuotes?.replaceAll('""', '"') ?? (plain.trim() || []);

/** Whether a secret stands in the file itself. */
export const isWrittenOut = (text) => !/^(\$\{env\.\w+\}|\*\*\*|)$/.test(text);

/** Each control takes a key, or a list of keys, below `path`. `redraw()` is for changes that alter the form itself. */
export class Form {
  constructor(draft, path, redraw) {
    Object.assign(this, { draft, path, redraw, disabled: Boolean(draft.source.read_only) });
  }

  pathOf = (key) => [...this.path, ...[key].flat()];
  get = (key) => valueAt(this.draft.document, this.pathOf(key));
  has = (key) => this.get(key) !== undefined;

  /**
   * `undefined` removes the key. Changes in a row to one control replace each other, so going there and back leaves
   * the file as it was, with its comments. `isMeant(written)` tells if it said this already.
   */
  put(key, value, isMeant, group = JSON.stringify(this.pathOf(key))) {
    const path = this.pathOf(key);
    const change = (document) => (value === undefined ? unset(document, path, this.path.length) : [set(path, value)]);
    this.draft.edit((document) => (isMeant(valueAt(document, path)) ? [] : change(document)), group);
  }

  /** Likewise for a control that changes several keys. `make(value)` gets the form's value before those changes. */
  recast(control, make) {
    this.draft.edit((document) => make(valueAt(document, this.path)), `${JSON.stringify(this.path)} ${control}`);
    this.redraw();
  }

  reshape(...edits) {
    this.draft.edit(() => edits);
    this.redraw();
  }

  /** Findings about `key` appear in what this returns. */
  place(key, element) {
    element.dataset.path = JSON.stringify(this.pathOf(key));
    element.append(h(".said", { id: newId() }));
    return element;
  }

  /**
   * With `keep`, an empty value stays in the file. `suggest` lists values to offer, and `rows` makes it code.
   * A `secret` that is written out shows only while it has the focus.
   */
  text(key, label, { hint, keep, suggest, rows, secret, show = asText, read = (text) => text, ...attributes } = {}) {
    const group = Symbol(); // typing on a later visit is undone by itself
    const oninput = ({ target: { value } }) => {
      control.classList.toggle("concealed", Boolean(secret) && isWrittenOut(value));
      this.put(key, value.trim() || keep ? read(value) : undefined, (written) => show(written) === value, group);
    };
    const options = suggest && datalist(suggest);
    const value = show(this.get(key));
    const look = { class: secret && isWrittenOut(value) && "concealed", spellcheck: "false" };
    const all = { ...attributes, ...look, value, readonly: this.disabled, oninput };
    rows ||= value.includes("\n") && 3; // a field of one line would drop the line breaks
    const control = rows ? h("textarea.mono", { ...all, rows }) : input({ ...all, list: options?.id });
    const element = field(label, control, hint);
    if (options) element.append(options);
    return this.place(key, element);
  }

  /** Items with commas between them. With `bare`, a single one is written without brackets. */
  list(key, label, options) {
    const show = (value) => listOf(value).map(asText).map(quoted).join(", ");
    const read = (text) => {
      const items = [...text.matchAll(ITEM)].flatMap(itemOf);
      return items.length === 1 && options?.bare ? items[0] : items;
    };
    return this.text(key, label, { ...options, bare: null, show, read });
  }

  /** Each choice is a value or [value, text]. The one that holds `normally` is not written. */
  choice(key, label, choices, { hint, normally = "", reshapes, first } = {}) {
    const pairs = pairsOf(choices);
    const isKnown = (text) => pairs.some(([each]) => each === text);
    const meaning = (written) => {
      const text = asText(written ?? normally);
      return [text, spelled(text)].find(isKnown) ?? text;
    };
    const onchange = ({ target: { value } }) => {
      this.put(key, value === normally ? undefined : value, (written) => meaning(written) === value);
      if (reshapes) this.redraw();
    };
    const value = meaning(this.get(key));
    const all = isKnown(value) ? pairs : [[value, value || "Choose…"], ...pairs];
    const control = select(all, { value, disabled: this.disabled, "data-first": first, onchange });
    return this.place(key, field(label, control, hint));
  }

  /** A choice that is no key's value. `make(chosen, value)` gives the edits, as for `recast`. */
  chooser(label, choices, value, make) {
    const onchange = ({ target }) => this.recast(label, (before) => make(target.value, before));
    const element = field(label, select(choices, { value, disabled: this.disabled, onchange }));
    element.dataset.chooser = label;
    return element;
  }

  /** `on` is what the file says when the box is ticked, if that is not "true". */
  flag(key, label, { hint, normally = false, on, reshapes } = {}) {
    const meaning = (written) => (!written ? normally : on ? spelled(asText(written)) === on : isTrue(written));
    const onchange = ({ target: { checked } }) => {
      const value = checked === normally ? undefined : (on ?? String(checked));
      this.put(key, value, (written) => meaning(written) === checked);
      if (reshapes) this.redraw();
    };
    const checked = meaning(this.get(key));
    return this.place(key, h(".field", checkbox(label, { checked, disabled: this.disabled, onchange }, hint)));
  }

  /** A map from variables to values, or with `lists` to lists of them. */
  values(key, label, names, { hint, lists } = {}) {
    const row = ([name]) => {
      const drop = () => this.reshape(...unset(this.draft.document, this.pathOf([key, name]), this.path.length));
      const remover = button(`Remove ${name}`, drop, { kind: "quiet", icon: "close", iconOnly: true });
      const secret = isTrue(valueAt(this.draft.document, ["variables", name, "secret"]));
      const control = this[lists ? "list" : "text"]([key, name], name, { keep: true, secret });
      return h(".value-row", control, !this.disabled && remover);
    };
    const add = ({ target }) => {
      const name = target.value.trim();
      if (name && !this.has([key, name])) this.reshape(set(this.pathOf([key, name]), lists ? [] : ""));
    };
    const options = datalist(names.filter((name) => !this.has([key, name])));
    const adder = input({ placeholder: "Add a variable…", list: options.id, disabled: this.disabled, onchange: add });
    const element = field(label, adder, hint);
    adder.before(...entriesOf(this.get(key)).map(row), options);
    return this.place(key, element);
  }
}

export const pair = (...fields) => h(".fields", fields);
export const named = (values) => values.map((value) => [value, labelOf(value)]);

/** It is open if `isOpen`, or once it holds a finding. */
export function group(title, isOpen, ...fields) {
  return h("details.group", { open: Boolean(isOpen) }, h("summary", title), h(".stack", fields));
}

/** Puts each finding at the deepest place in `root` that holds its path. */
export function showFindings(root, findings) {
  const places = [...root.querySelectorAll("[data-path]")].map((element) => ({
    element,
    path: JSON.parse(element.dataset.path),
    found: [],
  }));
  places.sort((one, other) => other.path.length - one.path.length);
  for (const each of findings) places.find(({ path }) => startsWith(each.path, path))?.found.push(each);
  for (const { element, found } of places) {
    const said = fill(element.querySelector(":scope > .said"), found.map(line));
    const control = element.querySelector(":scope > :is(input, select, textarea)");
    if (control) control.ariaInvalid = found.some((each) => !each.isWarning) ? "true" : null;
    control?.setAttribute("aria-errormessage", said.id);
    if (found.length) element.closest("details")?.setAttribute("open", "");
  }
}

function line(finding) {
  const status = statusOf(finding);
  const text = sentence(finding.message.replace(/^\w+: /, "")); // the key is the field's label
  return h("p", { class: tone(status) }, statusIcon(status), h("span", text));
}
