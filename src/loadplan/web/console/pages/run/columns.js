// The columns that the tree can show. Status, start, end and duration are the session's where a step has one.

import { h } from "../../lib/dom.js";
import { day, duration, elapsed, now, number, time } from "../../lib/format.js";
import { badge } from "../../ui/status.js";
import { sessionHref } from "../parts/links.js";
import { COUNTS, gist, took } from "../parts/runs.js";

const STORED = "loadplan.columns";
const USUAL = ["Status", "Start", "End", "Duration", "Rows", "Session", "Message"];

export const chosenColumns = () => new Set(JSON.parse(localStorage.getItem(STORED)) ?? USUAL);

/** Null goes back to the usual ones. */
export function chooseColumns(titles) {
  localStorage.setItem(STORED, JSON.stringify(titles && [...titles]));
}

const sessionOf = (step) => ({ start: step.session_start, end: step.session_end });
export const timesOf = (step) => (step.session_id ? sessionOf(step) : step);
export const queueTime = (step) => (step.queued ? elapsed(step.queued, step.start ?? step.end) : null);

export function stepBadge(run, step) {
  return run.marks.has(step.name) ? badge("skipped", "Marked done") : badge(step.status);
}

function sessionLink(run, { session_id: id, session_run: number }) {
  const earlier = number !== run.summary.run && h("small", `run ${number} · `);
  return id && h("a", { href: sessionHref(id), tabindex: -1 }, earlier, id);
}

export function allColumns(run) {
  const { start, end } = run.summary;
  const isOneDay = [run.detail.runs[0].start, end ?? now()].every((moment) => day(moment) === day(start));
  const width = (title, pixels) => `${Math.max(pixels, 20 + 6 * title.length)}px`;
  const column = (title, pixels, cell, name) => ({ title, width: width(title, pixels), cell, class: name });
  const statusWidth = run.summary.run > 1 ? 172 : 124;
  const times = (titles, of) => [
    column(titles[0], isOneDay ? 80 : 156, (step) => time(of(step).start, start), "nowrap"),
    column(titles[1], isOneDay ? 80 : 156, (step) => time(of(step).end, start), "nowrap"),
    column(titles[2], 96, (step) => took(of(step)), "number"),
  ];
  const message = ({ status, error, reason }) => gist(status === "waiting" ? reason ?? error : error ?? reason);
  return [
    column("Status", statusWidth, (step) => stepBadge(run, step)),
    ...times(["Start", "End", "Duration"], timesOf),
    column("Queue time", 96, (step) => duration(queueTime(step)), "number"),
    column("Scenario or variable", 200, (step) => step.subject),
    ...Object.entries(COUNTS).map(([key, title]) => column(title, 92, (step) => number(step[key]), "number")),
    column("Session", run.summary.run > 1 ? 116 : 80, (step) => sessionLink(run, step), "number"),
    column("Return code", 110, (step) => step.return_code),
    column("Attempts", 80, (step) => step.attempts || null, "number"),
    column("Agent", 130, (step) => step.agent),
    column("Step ID", 72, (step) => step.id, "number"),
    column("Step status", statusWidth, (step) => badge(step.status)),
    ...times(["Step start", "Step end", "Step duration"], (step) => step),
    column("Session status", 124, (step) => step.session_status && badge(step.session_status)),
    ...times(["Session start", "Session end", "Session duration"], sessionOf),
    { title: "Message", width: "minmax(120px, 1fr)", cell: message, class: "muted" },
  ];
}
