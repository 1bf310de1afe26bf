// Form controls.

import { h, newId } from "../lib/dom.js";

export function field(label, control, hint) {
  control.id ||= newId();
  const note = hint && h("small", { id: newId() }, hint);
  if (note) control.setAttribute("aria-describedby", note.id);
  return h(".field", h("label", { for: control.id }, label), control, note);
}

export const input = (attributes) => h("input", { type: "text", autocomplete: "off", ...attributes });

export const searchBox = (label, attributes) =>
  input({ type: "search", placeholder: label, "aria-label": label, ...attributes });

/** Each choice is a value, or [value, text]. */
export const pairsOf = (choices) => choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));

export function select(choices, attributes = {}) {
  return h("select", attributes, pairsOf(choices).map(([value, text]) => h("option", { value }, text)));
}

export function checkbox(label, attributes, hint) {
  return h("label.check", h("input", { type: "checkbox", ...attributes }), h("span", label, hint && h("small", hint)));
}

/** Each choice is [value, text, hint]. */
export function radios(name, choices, chosen) {
  return choices.map(([value, text, hint]) =>
    checkbox(text, { type: "radio", name, value, checked: value === chosen }, hint),
  );
}

/** By each control's name. */
export const valuesOf = (form) => Object.fromEntries(new FormData(form));
