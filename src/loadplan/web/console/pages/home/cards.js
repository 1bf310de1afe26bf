import { h } from "../../lib/dom.js";
import { dateTime, day, label, now, number, plural, relative, seconds, sentence, time } from "../../lib/format.js";
import { href } from "../../lib/router.js";
import { may } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { badge, statusIcon } from "../../ui/status.js";
import { backfillButtons } from "../actions/backfills.js";
import { stopDialog } from "../actions/decisions.js";
import { restartDialog } from "../actions/restart.js";
import { planAddress } from "../designer/addresses.js";
import { contextTag, instanceHref, link, planHref, runHref, runName } from "../parts/links.js";
import { forecast, gist, overdueText, progress, runBadge, shortClock, tally, tallyText, took } from "../parts/runs.js";

const MOST_UPCOMING = 5;
const BACKFILL_LOOKS = { interrupted: "error", stopped: "warning" };

const item = (key, status, content, action) => h(".item", { "data-key": key }, status, h(".text", content), action);
const when = (moment) => h("span.muted", { title: dateTime(moment) }, relative(moment));
const nothing = (...text) => h(".cards", h("p.item.muted", h("span", text)));

function title(address, { plan, context }, name, ...more) {
  return h(".row", link(address, h("strong", plan), name && ` ${name}`), contextTag(context), more);
}

export function attention({ overview, agenda }) {
  const more = link(href("/executions", { status: "error" }), `${number(overview.more_failed)} more have failed`);
  return [
    ...overview.failed.map(failedItem),
    ...(overview.more_failed ? [h("p.item", more)] : []),
    ...overview.backfills.filter(({ state }) => state !== "running").map(backfillItem),
    ...agenda.late.map(lateItem),
    ...agenda.schedules.filter((each) => isUnmet(each, overview)).map(unmetItem),
    ...agenda.broken.map(brokenItem),
    ...(agenda.problem ? [item("problem", badge("warning", "Invalid"), h("p.lines", agenda.problem))] : []),
  ];
}

function failedItem({ run, failure }) {
  const cause = failure ? [h("code", failure.step), " ", gist(failure.error)] : gist(run.error);
  const more = failure?.others > 0 && h("span.tag", `${plural(failure.others + 1, "step")} failed`);
  const content = [title(runHref(run), run, runName(run), when(run.end), more), h("p.cause", cause)];
  const restart = may("operator") && button("Restart…", () => restartDialog(run.instance), { icon: "restart" });
  return item(`failed ${run.instance}`, runBadge(run), content, restart);
}

function backfillItem(backfill) {
  const { backfill: id, instance, plan, state, loaded, dates, first, last, reason, end } = backfill;
  const count = h("span.muted", `${number(loaded)} of ${plural(dates, "date")} loaded, ${first} to ${last}`);
  const href = instance ? instanceHref(instance) : planHref(plan);
  const head = title(href, backfill, `backfill ${id}`, count, end && when(end));
  const status = badge(BACKFILL_LOOKS[state] ?? state, label(state));
  const cause = reason && h("p.cause", gist(reason));
  return item(`backfill ${id} ${state}`, status, [head, cause], backfillButtons(backfill));
}

function lateItem(fire) {
  const address = fire.instance ? instanceHref(fire.instance) : planHref(fire.plan);
  const verb = seconds(fire.deadline) > now() ? "Is forecast to miss" : "Has missed";
  const text = `${verb} its deadline of ${time(fire.deadline)}.${fire.instance ? "" : " It has not started."}`;
  const content = [title(address, fire, fire.instance && `#${fire.instance}`), h("p.cause", text)];
  return item(`late ${fire.plan} ${fire.at}`, badge("warning", "Late"), content);
}

/** Its last fire time started nothing, and nobody has run the plan since. */
function isUnmet({ plan, context, last }, overview) {
  if (!["missed", "refused"].includes(last?.state)) return false;
  const recent = overview.plans.find((each) => each.plan === plan)?.recent ?? [];
  return !recent.some((result) => result.context === context && seconds(result.start) > seconds(last.at));
}

function unmetItem({ number, last }) {
  const content = [title(planHref(last.plan), last, null, when(last.at)), h("p.cause", gist(last.reason))];
  return item(`unmet ${last.plan} ${number}`, badge("blocked", label(last.state)), content);
}

function brokenItem({ plan, mistakes: [first] }) {
  const cause = first && [h("code", `${first.file}:${first.line}`), " ", gist(first.message)];
  const content = [title(planAddress(plan), { plan }), h("p.cause", cause)];
  return item(`broken ${plan}`, badge("warning", "Invalid"), content);
}

export function running({ overview }) {
  const backfills = overview.backfills.filter(({ state }) => state === "running");
  if (!overview.running.length && !backfills.length) return nothing("Nothing is running.");
  return h(".cards", overview.running.map(runningItem), backfills.map(backfillItem));
}

function runningItem({ run, loaders, expected_end, overdue }) {
  const state = run.reason ? sentence(run.reason) : tally(loaders).map(tallyText).join(", ");
  const content = [
    title(runHref(run), run, runName(run), h("span.muted.nowrap", took(run))),
    progress(loaders),
    h(".row.muted", h("span", state), expected_end && h("span.push", `Ends ${forecast(expected_end, overdue)}`)),
    overdue.length > 0 && h("p.warn.toned", statusIcon("warning"), " ", overdueText(overdue)),
  ];
  const stop = may("operator") && button("Stop…", () => stopDialog(run), { icon: "stop" });
  return item(`${run.instance} ${run.stop}`, runBadge(run), content, stop);
}

export function upcoming({ agenda }) {
  const due = agenda.schedules.filter((each) => each.next).sort((a, b) => seconds(a.next) - seconds(b.next));
  if (agenda.isPending || agenda.problem) return nothing(agenda.problem ? "The schedules cannot be read." : "…");
  if (!due.length) return nothing("Nothing is scheduled. See ", link(href("/schedules"), "Schedules"), ".");
  const items = due.slice(0, MOST_UPCOMING).map((each) => {
    const at = `${day(each.next) === day(now()) ? "" : `${day(each.next)} `}${shortClock(each.next)}`;
    const name = title(planHref(each.plan), each, null, h("span.push.nowrap", at), when(each.next));
    return h(".item.brief", { title: each.description }, h(".text", name));
  });
  return h(".cards", items);
}
