// The top of a run's page: how it stands, what can be done about it, and why it failed.

import { h } from "../../lib/dom.js";
import { dateTime, now, plural, seconds, sentence, time } from "../../lib/format.js";
import { currentQuery, go, href } from "../../lib/router.js";
import { may } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { menu } from "../../ui/menu.js";
import { pageHead } from "../../ui/page.js";
import { notice } from "../../ui/states.js";
import { badge, statusName } from "../../ui/status.js";
import { facts } from "../../ui/table.js";
import { stopDialog } from "../actions/decisions.js";
import { restartDialog } from "../actions/restart.js";
import { startDialog } from "../actions/start.js";
import { failureNotice, hasFailed, returnCodeTag } from "../parts/failure.js";
import { contextTag, link, planHref, runHref, sessionHref } from "../parts/links.js";
import { chip, forecast, overdueText, progress, runBadge, tally, tallyText, took } from "../parts/runs.js";
import { markButton } from "./inspector.js";

export function header(run, showSteps) {
  const { plan, instance, context, reason, stop, end } = run.summary;
  const { abandoned_by } = run.detail;
  const trail = [["Executions", href("/executions")], [plan, planHref(plan)]];
  const beside = [runBadge(run.summary), contextTag(context), runSwitch(run)];
  const newest = link(runHref({ instance, run: run.latestRun }), `run ${run.latestRun}`);
  return [
    pageHead(`${plan} #${instance}`, { trail, beside, actions: may("operator") && actions(run) }),
    h(".strip.card.run-strip", strip(run), counts(run, showSteps)),
    !run.isLatest && notice("info", h("p", "This instance has been restarted. The latest is ", newest, ".")),
    abandoned_by && notice("info", `${abandoned_by} abandoned this instance. It holds no run back.`),
    reason && notice("waiting", sentence(reason)),
    stop === "normal" && !end && notice("queued", "It stops once its open transactions and commands have finished."),
    run.overdue.length > 0 && !end && notice("warning", overdueText(run.overdue)),
    end && ending(run),
    failure(run, showSteps),
  ];
}

function runSwitch(run) {
  const items = () =>
    run.detail.runs.map((each) => ({
      label: `Run ${each.run} · ${statusName(each.status)} · ${dateTime(each.start)}`,
      checked: each.run === run.summary.run,
      action: () => go(runHref(each, currentQuery())),
    }));
  return run.latestRun > 1 && menu(`Run ${run.summary.run} of ${run.latestRun}`, items, { kind: "quiet" });
}

function actions(run) {
  const { plan, instance, context, status, end } = run.summary;
  if (!end) return button("Stop…", () => stopDialog(run.summary), { icon: "stop" });
  const restart = (text, kind) => button(text, () => restartDialog(instance), { icon: "restart", kind });
  const { variables, load_date, select, exclude } = run.detail;
  const all = [...variables, { name: "load_date", value: load_date }];
  const given = all.filter(({ name, secret }) => run.detail.given.includes(name) && !secret);
  const values = Object.fromEntries(given.map(({ name, value }) => [name, value ?? ""]));
  return [
    button("Start anew…", () => startDialog(plan, context, values, { select, exclude }), { icon: "play" }),
    run.isLatest && status === "error" && restart("Restart…", run.detail.abandoned_by ? undefined : "primary"),
    run.isLatest && status === "warning" && restart("Retry failures…"),
  ];
}

function strip({ summary, expectedEnd, overdue, detail }) {
  const end = summary.end ?? expectedEnd ?? now();
  const isLate = detail.deadline && seconds(end) > seconds(detail.deadline);
  const deadline = time(detail.deadline, summary.start);
  return facts([
    ["Start", dateTime(summary.start)],
    ["End", time(summary.end, summary.start)],
    ["Duration", took(summary)],
    ["Forecast", !summary.end && expectedEnd && forecast(expectedEnd, overdue)],
    ["Deadline", isLate ? badge("warning", `${deadline}, ${summary.end ? "missed" : "late"}`) : deadline],
    ["Started by", summary.started_by],
    ["Agent", summary.agent],
  ]);
}

function counts(run, showSteps) {
  const chips = tally(run.loaders).map(([status, count]) => {
    const onclick = () => {
      run.filter({ status: run.status === status ? "" : status });
      showSteps();
    };
    return chip(status, tallyText([status, count]), run.status === status, onclick);
  });
  return h(".counts", h(".row", chips), progress(run.loaders));
}

/** What ended it, if no step did. */
function ending({ summary: { return_code, error }, detail }) {
  if (!detail.run.end) return null;
  if (return_code === "STOPPED") return notice("info", `${detail.stopped_by ?? "A signal"} stopped this run.`);
  return return_code === "LOST" && detail.failure && notice("warning", `This run was lost: ${error}.`);
}

function failure(run, showSteps) {
  const { summary, detail, failedSession } = run;
  if (summary.status !== "error" || !detail.run.end) return null;
  if (summary.return_code === "STOPPED" && !hasFailed(detail.failure)) return null;
  if (!detail.failure) return failureNotice(h("strong", `It ended with ${summary.return_code}`), summary.error);
  const { step, error, session_id, return_code, others } = detail.failure;
  const onclick = () => {
    run.filter({ status: "error", find: "" });
    showSteps();
  };
  const [mark, isBrief] = [run.marks.get(step), run.isFailureBrief];
  const fold = { icon: isBrief ? "right" : "down", iconOnly: true, kind: "quiet", "aria-expanded": !isBrief };
  const heading = [
    h("strong", `${step} failed`),
    returnCodeTag(return_code),
    others > 0 && h("button.link.more", { type: "button", onclick }, `${plural(others, "other step")} failed too`),
    mark && h("span.tag", `Marked done by ${mark.by}`),
    h(".row.push", session_id && link(sessionHref(session_id), "Open its session"), markButton(run, run.named(step))),
    button("Error and statement", () => run.foldFailure(), fold),
  ];
  return isBrief ? failureNotice(heading) : failureNotice(heading, error ?? summary.error, failedSession);
}
