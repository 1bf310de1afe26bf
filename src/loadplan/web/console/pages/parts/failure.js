import { h } from "../../lib/dom.js";
import { printed } from "../../lib/format.js";
import { notice } from "../../ui/states.js";

/** An error beside the statement that raised it, or else beside what its session printed last. */
export function failureNotice(heading, error, session) {
  const { failed_task: task, last_output: output } = session ?? {};
  const parts = h(
    ".failure-parts",
    error && part("Error", "Error", error),
    task && part("Failed statement", `Statement ${task.number} at ${task.place}`, marked(task, error)),
    output && part("Last output", "What it printed last", printed(output), (box) => box.scrollHeight),
  );
  return h(".failure", { "data-key": "failure" }, notice("error", h(".row", heading), parts));
}

/** A stopped run has a `failure` too, which may only be the step that the stop ended. */
export const hasFailed = (failure) => Boolean(failure) && !["STOPPED", "CANCELLED"].includes(failure.return_code);

export const returnCodeTag = (code) => code !== "FAILED" && h("span.tag", `Return code ${code}`);

/** Two lines above the marked one. */
const atMark = (box) => (box.querySelector("mark")?.offsetTop ?? 0) - 2 * parseFloat(getComputedStyle(box).lineHeight);

/** `top(box)` is how far it begins scrolled. */
function part(name, title, content, top = atMark) {
  const box = h("pre", { tabindex: 0, "aria-label": name }, content);
  requestAnimationFrame(() => (box.scrollTop = top(box)));
  return h("div", { "data-key": name }, h("small", title), box);
}

/** How many lines below `place` an error says that it arose. NaN if it does not name that file. */
export function linesBelow(place, error) {
  const [, file, line] = /^(.*:)(\d+)$/.exec(place) ?? [];
  return error?.startsWith(file) ? parseInt(error.slice(file.length)) - line : NaN;
}

/** The first line is never marked: it is also what an error names when the database does not say. */
function marked({ code, place }, error) {
  const [lines, at] = [code.split(/(?<=\n)/), linesBelow(place, error)];
  if (!(at > 0 && at < lines.length)) return code;
  return [lines.slice(0, at).join(""), h("mark", lines[at]), lines.slice(at + 1).join("")];
}
