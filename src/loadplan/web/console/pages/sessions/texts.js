// A session's code and its output.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { printed } from "../../lib/format.js";
import { every } from "../../lib/live.js";
import { button } from "../../ui/button.js";
import { empty } from "../../ui/states.js";
import { linesBelow } from "../parts/failure.js";

const BLOCK_LINES = 200; // the browser lays out only the blocks that are in sight

const sheet = (label) => h(".sheet", { tabindex: 0, role: "region", "aria-label": label });

export async function drawCode({ session, failed_task }, panel, signal) {
  const read = (offset) => api.get("/sessions/code", { session: session.session_id, offset }, { signal });
  let part = await read(0);
  let text = part.text;
  const [code, more] = [sheet("Code"), button("Show the rest", readMore)];

  async function readMore() {
    part = await read(part.next);
    text += part.text;
    draw();
  }

  function draw() {
    const start = failed_task?.code ? placeOf(failed_task, text) : failedLine(session);
    fill(code, blocks(text.replace(/\n$/, "").split("\n"), start, failed_task?.code.split("\n").length ?? 1));
    more.hidden = part.complete;
  }

  draw();
  fill(panel, h("p.muted", "As it was when this session ran."), code, h(".row", more));
  code.querySelector("mark")?.scrollIntoView({ block: "nearest" });
}

/** The index of a task's first line in the code, or -1 if it is not there as it was sent. */
function placeOf({ code, place }, text) {
  const [lines, first] = [text.split("\n"), code.split("\n", 1)[0].trim()];
  const stated = Number(place.split(":").at(-1)) - 1;
  if (lines[stated]?.includes(first.split(/[ (]/, 1)[0])) return stated;
  const found = lines.flatMap((line, index) => (line.includes(first) ? [index] : []));
  return found.length === 1 ? found[0] : -1;
}

/** Of a script that has no tasks, by its error. */
function failedLine({ place, error }) {
  const below = linesBelow(place, error);
  return below > 0 && /\.(py|sh):1$/.test(place) ? below : -1;
}

function blocks(lines, markAt, markLength) {
  const all = [];
  for (let start = 0; start < lines.length; start += BLOCK_LINES) {
    const own = lines.slice(start, start + BLOCK_LINES).map((line) => `${line}\n`);
    const [from, to] = markAt < 0 ? [0, 0] : [markAt, markAt + markLength].map((at) => Math.max(at - start, 0));
    const marked = own.slice(from, to).join("");
    const code = h("pre", own.slice(0, from).join(""), marked && h("mark", marked), own.slice(to).join(""));
    const numbers = h("pre.numbers", { "aria-hidden": true }, own.map((_, index) => start + index + 1).join("\n"));
    all.push(h(".block", { style: { "--lines": own.length } }, numbers, code));
  }
  return all;
}

export async function drawOutput(session, panel, signal) {
  const [output, lines, waiting] = [sheet("Output"), h("pre.lines"), h("div")];
  let [offset, isAtEnd] = [0, true];
  const follow = () => isAtEnd && (output.scrollTop = output.scrollHeight);
  new ResizeObserver(follow).observe(output); // a banner or an error may take some of its room
  output.onscroll = () => (isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 8);

  /** It follows the end, unless the reader has scrolled away from it. */
  async function readMore() {
    const { text, next, complete, withheld } = await api.get("/sessions/output", { session, offset }, { signal });
    offset = next;
    if (text) lines.append(printed(text));
    output.hidden = next === 0 || withheld;
    const advice = complete ? "What shell and Python steps print is kept here." : "It appears here as it comes.";
    if (withheld) fill(waiting, empty("The output is withheld", "It may quote data, so it takes the role operator."));
    else fill(waiting, output.hidden && empty(complete ? "It printed nothing" : "No output yet", advice));
    follow();
    return !complete;
  }

  fill(panel, fill(output, lines), waiting);
  if (await readMore()) every(1, signal, readMore);
}
