// The tab "Timeline": the tree, with a bar for each step.

import { fill, h, patch } from "../../lib/dom.js";
import { clock, duration, now, plural, seconds, time } from "../../lib/format.js";
import { every } from "../../lib/live.js";
import { currentQuery, setQuery } from "../../lib/router.js";
import { checkbox } from "../../ui/field.js";
import { statusIcon, statusName, tone } from "../../ui/status.js";
import { shortClock, took } from "../parts/runs.js";
import { isLeaf } from "../parts/steps.js";
import { queueTime } from "./columns.js";
import { stepGrid } from "./grid.js";
import { treeTools } from "./tree.js";

const TICKS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400];
const RENEW_SECONDS = 5;
const earlierLast = (a, b) => (a.status === "done_previously") - (b.status === "done_previously"); // they have no bars
const byStart = (a, b) => earlierLast(a, b) || (a.start ?? Number.MAX_VALUE) - (b.start ?? Number.MAX_VALUE);

export async function drawTimeline(run, panel, signal) {
  let outlook, critical, expected, isFinal;
  const onchange = ({ target }) => {
    setQuery({ critical: target.checked ? 1 : null });
    grid.update();
  };
  const onlyCritical = checkbox("Critical path only", { onchange, checked: Boolean(currentQuery().critical) });
  const legend = h(".row.legend");

  async function renew() {
    const hasEnded = Boolean(run.summary.end);
    outlook = await run.get("/runs/timeline");
    isFinal = hasEnded && outlook.as_of !== null;
    critical = new Set(outlook.critical_path.map((step) => step.name));
    expected = new Map(outlook.expected.map(([id, start, end]) => [id, { start, end }]));
  }

  function view() {
    const scale = scaleOf(run, Math.floor((panel.querySelector(".track")?.clientWidth ?? panel.clientWidth / 2) / 80));
    const [isNarrowed, searched] = [onlyCritical.firstChild.checked, run.wanted];
    patch(legend, legendOf(run, outlook, scale));
    const cell = (step) => [bars(step, scale, critical.has(step.name), expected.get(step.id)), scale.lines()];
    return {
      wanted: isNarrowed ? (step) => critical.has(step.name) && (!searched || searched(step)) : searched,
      order: run.summary.end ? byStart : earlierLast, // while it runs, rows would jump about
      columns: [
        { title: h("span.optional", "Duration"), width: "var(--timed, 116px)", class: "timed", cell: timed },
        { title: scale.axis(), width: "minmax(130px, 1fr)", class: "track", cell },
      ],
    };
  }

  await renew();
  fill(panel, treeTools(run, signal, h(".push", onlyCritical)));
  const grid = stepGrid(run, panel, signal, "Timeline", view);
  panel.append(legend);
  requestAnimationFrame(grid.update); // the axis then knows its width
  let waited = 0;
  every(1, signal, async () => {
    if (isFinal) return false;
    if (++waited % RENEW_SECONDS && outlook.as_of && !run.summary.end) return;
    await renew();
    grid.update();
  });
}

function timed(step) {
  const look = { class: tone(step.status), role: "img", title: statusName(step.status) };
  const text = step.status === "done_previously" ? "earlier" : took(step);
  return [h("span.toned", look, statusIcon(step.status)), h("span.number.optional", text)];
}

/** A deadline far beyond the end would squeeze the run into a corner, so it is then only named. */
function scaleOf({ summary, expectedEnd, detail }, room) {
  const [start, deadline] = [seconds(summary.start), seconds(detail.deadline)];
  const end = seconds(summary.end) ?? Math.max(now(), seconds(expectedEnd) ?? 0);
  const hasDeadline = deadline !== null && deadline - start < 3 * (end - start);
  const length = Math.max(Math.max(end, hasDeadline ? deadline : 0) - start, 0.001) * 1.02;
  const share = (moment) => `${(Math.max(moment - start, 0) / length) * 100}%`;
  const tick = TICKS.find((each) => length / each <= Math.max(room, 2)) ?? length / 2;
  const marks = Object.entries({
    now: !summary.end && now(),
    forecast: !summary.end && seconds(expectedEnd),
    deadline: hasDeadline && deadline,
  }).filter(([, at]) => at);
  const isLong = tick >= 60; // then the ticks are round times of day
  const first = isLong ? tick - ((start - new Date(start * 1000).getTimezoneOffset() * 60) % tick) : 0;
  const label = (at) => (isLong ? shortClock(Math.round(start + at)) : at ? `+${duration(at)}` : clock(start));
  const ticks = Array.from({ length: Math.round((length - first) / tick) }, (_, count) => first + count * tick);
  return {
    hasDeadline,
    span: (from, to) => ({ left: share(from), width: share(start + to - Math.max(from, start)) }),
    lines: () => marks.map(([name, at]) => h("i.line", { class: `${name}-line`, style: { left: share(at) } })),
    axis: () => ticks.map((at) => h("span.tick", { style: { left: share(start + at) } }, label(at))),
  };
}

function bars(step, scale, isCritical, expected) {
  if (step.status === "done_previously") return null;
  const { queued, start, end, status } = step;
  const bar = (name, from, to, title) => h("span.bar", { class: name, title, style: scale.span(from, to) });
  const look = [tone(status), isCritical && "critical", !isLeaf(step) && "summary"];
  const ahead = !end && expected && Math.max(expected.start, now());
  return [
    queued && bar("queue", queued, start ?? end ?? now(), `Queued for ${duration(queueTime(step))}`),
    ahead && ahead < expected.end && bar("expected", ahead, expected.end, `Forecast until ${time(expected.end)}`),
    start && bar(look, start, end ?? now(), `${time(start)}, ${took(step)}`),
    isCritical && h("span.unseen", "On the critical path"),
  ];
}

function legendOf({ summary, expectedEnd, detail }, outlook, scale) {
  const key = (name, text) => h("span.key", h("i", { class: name }), text);
  const path = outlook.critical_path;
  const length = duration(path.reduce((sum, step) => sum + step.seconds, 0));
  const pathText = outlook.as_of ? `${plural(path.length, "step")}, ${length}` : "being worked out";
  const deadline = `Deadline ${time(detail.deadline)}${scale.hasDeadline ? "" : ", off this scale"}`;
  return [
    key(["bar", "critical", "idle"], `Critical path: ${pathText}`),
    key(["bar", "queue"], `Queued: ${duration(outlook.queued_seconds)} in all`),
    !summary.end && key(["line", "now-line"], "Now"),
    !summary.end && expectedEnd && key(["bar", "expected"], "Still to come"),
    !summary.end && expectedEnd && key(["line", "forecast-line"], `Forecast end ${time(expectedEnd)}`),
    !summary.end && !expectedEnd && h("span", "No forecast yet: it takes an earlier run."),
    detail.deadline && key(["line", "deadline-line"], deadline),
  ];
}
