import { h, loadStyles } from "../../lib/dom.js";
import { number } from "../../lib/format.js";

await loadStyles(import.meta.resolve("./diff.css"));

const MAX_LINES = 5000;
const LOOKS = { "+": "added", "-": "removed", "@": "place" };

/** A unified diff. Its lines keep their + and -, so colour is not needed. */
export function diffView(diff, label = "Changes") {
  const lines = diff.replace(/^--- .*\n\+\+\+ .*\n/, "").replace(/\n$/, "").split("\n");
  const shown = lines.slice(0, MAX_LINES).map((line) => h("span", { class: LOOKS[line[0]] }, `${line}\n`));
  const rest = lines.length > MAX_LINES && h("span.place", `… and ${number(lines.length - MAX_LINES)} more lines`);
  return h("pre.diff", { tabindex: 0, role: "region", "aria-label": label }, shown, rest);
}
