// The tabs "Variables" and "Details".

import { fill, h, patch } from "../../lib/dom.js";
import { dateTime, label } from "../../lib/format.js";
import { section } from "../../ui/page.js";
import { empty } from "../../ui/states.js";
import { facts, named, table } from "../../ui/table.js";
import { runBadge, took } from "../parts/runs.js";

const NONE = "—";
const CONCURRENCY = { error: "Refuse the second run", wait: "Have the second run wait", allow: "Allow them" };

export function drawVariables({ detail: { variables, given } }, panel) {
  const value = (each) => (each.value === null ? h("span.muted", "null") : h("code.lines", each.value));
  const startup = (each) => [value(each), " ", given.includes(each.name) && h("span.tag", "given")];
  const columns = [
    { title: "Name", cell: (each) => named(h("strong", each.name)) },
    { title: "Startup value", cell: startup },
    { title: "Type", class: ["muted", "nowrap"], cell: (each) => each.type + (each.secret ? ", secret" : "") },
    { title: "Description", class: "wide", cell: (each) => each.description },
    { title: "Connection", class: "titled", cell: (each) => each.refresh && (each.connection ?? "default") },
    { title: "Refresh query", class: "wide", cell: (each) => each.refresh && h("code.lines", each.refresh) },
  ];
  const none = empty("This plan has no variables", "Declare them under “variables”, in the plan or in loadplan.yaml.");
  fill(panel, variables.length ? table(columns, variables, { label: "Variables", stacked: true }) : none);
}

export function drawDetails(run, panel, signal) {
  const all = (pairs) => h(".card", facts(pairs.map(([name, value]) => [name, value === "" ? NONE : value ?? NONE])));
  const draw = () => [section("Run", all(runFacts(run))), section("Plan settings", all(settingFacts(run)))];
  run.show(() => patch(panel, h(".details", draw())), signal);
}

function runFacts({ summary: run, detail }) {
  return [
    ["Instance ID", run.instance],
    ["Global ID", detail.global_id],
    ["Run number", run.run],
    ["Plan", run.plan],
    ["Project", detail.project],
    ["Version", run.version ?? "The project's files"],
    ["Started by", run.started_by],
    ["Scheduled for", dateTime(detail.scheduled_for)],
    ["Agent", run.agent],
    ["Context", run.context],
    ["Start", dateTime(run.start)],
    ["End", dateTime(run.end)],
    ["Duration", took(run)],
    ["Status", runBadge(run)],
    ["Return code", run.return_code],
    ["Stopped by", detail.stopped_by && `${detail.stopped_by} (${run.stop})`],
    ["Log level", detail.log_level],
    ["Sessions at once", detail.slots],
    ["Load timestamp", detail.load_timestamp],
    ["Load date", detail.load_date],
    ["Selected", detail.select.join(", ")],
    ["Excluded", detail.exclude.join(", ")],
    ["Error message", run.error && h("span.lines", run.error)],
  ];
}

function settingFacts({ summary, detail: { settings } }) {
  return [
    ["Name", summary.plan],
    ["Folder", settings.folder],
    ["Description", settings.description],
    ["Keywords", settings.keywords.join(", ")],
    ["Keep log history", settings.keep_log_days === null ? "Until purged" : `${settings.keep_log_days} days`],
    ["Log sessions", label(settings.log_sessions)],
    ["Log session steps", label(settings.log_steps)],
    ["Session tasks log level", settings.log_level],
    ["Concurrent executions", CONCURRENCY[settings.concurrency]],
    ["Locks", settings.locks.join(", ")],
    ["Unfinished work", label(settings.unfinished ?? "a schedule resumes it, and a start is refused")],
  ];
}
