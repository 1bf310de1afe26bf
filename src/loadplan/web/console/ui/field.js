// Form controls.

import { h, newId } from "../lib/dom.js";

export function field(label, control, hint) {
  control.id ||= newId();
  const note = hint && h("small", { id: newId() }, hint);
  if (note) control.setAttribute("aria-describedby", note.id);
  return h(".field", h("label", { for: control.id }, label), control, note);
}

export const input = (attributes) => h("input", { type: "text", autocomplete: "off", ...attributes });

/** Each choice is a value, or [value, text]. */
export function select(choices, attributes = {}) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return h("select", attributes, pairs.map(([value, text]) => h("option", { value }, text)));
}

/** With `type: "radio"` among the attributes, one of several. */
export function checkbox(label, attributes, hint) {
  return h("label.check", h("input", { type: "checkbox", ...attributes }), h("span", label, hint && h("small", hint)));
}

/** By each control's name. */
export const valuesOf = (form) => Object.fromEntries(new FormData(form));
