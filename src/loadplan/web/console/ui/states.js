// What stands in for content, or stands before it.

import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { statusIcon, tone } from "./status.js";

/** Say what to do, in `advice` or by an action. */
export function empty(title, advice, ...actions) {
  return h(".empty", h("strong", title), advice && h("p", advice), actions.length > 0 && h(".row", actions));
}

export const loading = () => h(".empty.loading", { role: "status" }, "Loading…");

/** A box in the look of a status, or of "info". */
export function notice(status, ...content) {
  return h(".notice", { class: tone(status) }, statusIcon(status), h("div", content));
}

/** A mistake or a warning, after its place. */
export const findingLine = ({ file, line, message }) => h("p", h("code", `${file}:${line}`), " ", message);

/** An error of the API, with the place of each mistake. */
export function problem(error) {
  if (error.status === undefined) console.error(error);
  const mistakes = (error.mistakes ?? []).map(({ file, line, message }) =>
    h("li", file && h("code", line ? `${file}:${line}` : file), " ", message),
  );
  const content = mistakes.length ? h("ul.plain", mistakes) : h("p.lines", sentence(error.message));
  return h("div", { role: "alert" }, notice("error", content));
}
