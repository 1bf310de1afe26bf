import { h } from "../../lib/dom.js";
import { notice } from "../../ui/states.js";

/** An error beside the statement that raised it. `task` is the failed one, if there is one. */
export function failureNotice(heading, error, task) {
  const part = (name, title, text) => h("div", h("small", title), h("pre", { tabindex: 0, "aria-label": name }, text));
  const statement = task && part("Failed statement", `Statement ${task.number} at ${task.place}`, task.code);
  const parts = h(".failure-parts", error && part("Error", "Error", error), statement);
  return h(".failure", { "data-key": "failure" }, notice("error", h(".row", heading), parts));
}
