// What pages say of runs, sessions and their counts.

import { h } from "../../lib/dom.js";
import { clock, duration, elapsed, number, plural, relative, time } from "../../lib/format.js";
import { badge, statusName, tone } from "../../ui/status.js";

const ORDER = "done_previously done skipped warning error blocked running queued waiting not_run".split(" ");
const PLACE = /(?<=^|^\S+: )\S+\.(?:sql|sh|py|ya?ml):\d+: /;
export const COUNTS = { rows: "Rows", inserts: "Inserts", updates: "Updates", deletes: "Deletes", errors: "Errors" };

/** A run that a person stopped has the status error, which would send its reader looking for a fault. */
export function runBadge(run) {
  if (run.stop && !run.end) return badge("queued", "Stopping");
  return run.return_code === "STOPPED" ? badge("error", "Stopped") : badge(run.status);
}

/** In whole seconds while it lasts, so that it does not flicker. */
export function took({ start, end }) {
  const length = elapsed(start, end);
  return start && !end && length < 60 ? `${Math.max(Math.floor(length), 0)} s` : duration(length);
}

/** Nobody can tell when an overdue step will end. */
export function forecast(end, overdue) {
  if (overdue.length) return `${time(end)} at the earliest`;
  return `${time(end)}, ${elapsed(end) > -2 ? "any moment" : relative(end)}`;
}

export function overdueText([{ name, usual }, ...others]) {
  const more = others.length ? ` So ${others.length > 1 ? "are" : "is"} ${plural(others.length, "other step")}.` : "";
  return h("span", h("strong", name), ` is taking far longer than its usual ${duration(usual)}.${more}`);
}

/** A message in one line, without the file and line that would fill most of it. Its tooltip has them. */
export function gist(text) {
  return text && h("span", { title: text.slice(0, 1000) }, text.split("\n", 1)[0].replace(PLACE, ""));
}

export const countFacts = (counted) => Object.entries(COUNTS).map(([key, name]) => [name, number(counted[key])]);
export const shortClock = (moment) => clock(moment).slice(0, 5);

/** Pairs of [status, number of steps], from finished to not begun. */
export const tally = (loaders) => ORDER.filter((each) => loaders[each]).map((each) => [each, loaders[each]]);

export function tallyText([status, count]) {
  const isNoun = status === "error" || status === "warning";
  return isNoun ? plural(count, status) : `${number(count)} ${statusName(status).toLowerCase()}`;
}

/** A count that narrows a list to what it counts, or widens it again. */
export function chip(status, text, isOn, onclick) {
  const attributes = { type: "button", onclick, "data-key": status, "aria-pressed": isOn };
  return h("button.chip", { ...attributes, title: "Show only these" }, badge(status, text));
}

export function progress(loaders) {
  const parts = tally(loaders).map(([status, count]) =>
    h("span", { class: [tone(status), status], style: { "flex-grow": count } }),
  );
  return h(".progress", { role: "img", "aria-label": tally(loaders).map(tallyText).join(", ") }, parts);
}
