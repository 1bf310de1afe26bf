import { fill, h, newId } from "../lib/dom.js";
import { button } from "./button.js";
import { problem } from "./states.js";

/**
 * A modal form. `submit` names its main button, if it has one. `onSubmit(form)` may throw, which shows the error in
 * the dialog, or return false; both keep it open. `closed` resolves to what it returned (true for nothing), or to
 * undefined if the dialog was cancelled. With `cancel: null` it cannot be.
 */
export function dialog({ title, body, submit, onSubmit, cancel = submit ? "Cancel" : "Close", danger, wide }) {
  const [id, trouble] = [newId(), h(".trouble")];
  const main = submit && button(submit, null, { type: "submit", kind: danger ? "danger" : "primary" });
  const footer = h("footer", cancel && button(cancel, () => close()), main);
  const form = h("form", { onsubmit }, h("h2", { id }, title), h(".body.stack", body, trouble), footer);
  const element = h("dialog", { class: wide && "wide", "aria-labelledby": id, closedby: !cancel && "none" }, form);
  let result;
  const closed = new Promise((resolve) => element.addEventListener("close", () => resolve(result)));
  closed.then(() => element.remove());

  function close(value) {
    result = value;
    element.close();
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    fill(trouble);
    try {
      const value = (await onSubmit?.(form)) ?? true;
      if (value !== false) close(value);
    } catch (error) {
      fill(trouble, problem(error)).scrollIntoView({ block: "nearest" });
    }
    form.ariaBusy = null;
  }

  document.body.append(element);
  element.showModal();
  return { element, form, main, close, closed };
}

/** Resolves to whether the user agreed. */
export async function confirm(title, text, submit, options = {}) {
  return Boolean(await dialog({ title, body: h("p", text), submit, ...options }).closed);
}
