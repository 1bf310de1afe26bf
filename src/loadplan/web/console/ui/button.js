import { h } from "../lib/dom.js";
import { icon } from "./icon.js";
import { toastError } from "./toast.js";

/**
 * `kind` is "primary", "danger" or "quiet". With `iconOnly`, the text is its name and tooltip. While `action` is
 * under way further clicks do nothing, and what it throws becomes a toast.
 */
export function button(text, action, { kind, icon: name, iconOnly, ...attributes } = {}) {
  async function onclick(event) {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    await attempt(() => action?.(event));
    element.ariaBusy = null;
  }
  const naming = iconOnly ? { "aria-label": text, title: text } : {};
  const all = { type: "button", class: [kind, iconOnly && "square"], "data-key": text, onclick, ...naming };
  const element = h("button.button", { ...all, ...attributes }, name && icon(name), !iconOnly && text);
  return element;
}

export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toastError(error);
  }
}
