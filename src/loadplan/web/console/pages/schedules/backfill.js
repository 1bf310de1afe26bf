// Loads a range of dates, after showing which of them are still to load.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { day, now, plural } from "../../lib/format.js";
import { go, href } from "../../lib/router.js";
import { dialog } from "../../ui/dialog.js";
import { field, input, select, valuesOf } from "../../ui/field.js";
import { table } from "../../ui/table.js";
import { toast } from "../../ui/toast.js";
import { givenVariables, variableField } from "../actions/launching.js";
import { showingLatest } from "../admin/latest.js";

const MAX_SHOWN = 400;
const ACTIONS = {
  ...{ run: "Will run", restart: "Will restart", skip: "Loaded before", wait: "Being loaded" },
  ...{ leave: "Left to a schedule", abandoned: "Passed over: abandoned halfway" },
  partial: "Passed over: loaded in part",
};

/** `schedules` are all of the project's, and `chosen` is the one to begin with, if any. */
export async function backfillDialog(schedules, chosen) {
  const { plans } = await api.get("/designs");
  const names = [...new Set([...schedules.map(({ plan }) => plan), ...plans.map(({ name }) => name)])];
  const [options, preview] = [h(".stack"), h(".stack", { role: "region", "aria-label": "Dates" })];
  const plan = select(names, { name: "plan", value: chosen?.plan ?? names[0], required: true });
  const date = (name, back) => input({ name, type: "date", required: true, value: day(now() - back * 86400) });
  const body = [
    h("p.muted", "Each date is one instance. They run in order, and a failed date holds up the rest."),
    h(".fields", field("Plan", plan), field("From", date("first", 7)), field("To", date("last", 1))),
    options,
    preview,
  ];
  const { form } = dialog({ title: "Backfill", body, submit: "Start backfill", onSubmit, wide: true });
  const show = showingLatest(preview);

  function values() {
    const { plan, first, last, schedule, context } = valuesOf(form);
    const variables = givenVariables(form);
    return { plan, first, last, schedule: Number(schedule) || null, context: context || null, variables };
  }

  async function offer(number) {
    const { contexts } = await api.get("/plans/start-form", { plan: plan.value });
    const own = schedules.filter((each) => each.plan === plan.value);
    const dates = [["", "Every date"], ...own.map(({ number, description }) => [number, `${number}: ${description}`])];
    const named = [["", "The schedule's, or none"], ...contexts.flatMap(({ context }) => context ?? [])];
    const variables = contexts[0].variables.map((each) => variableField(each, each.description));
    fill(
      options,
      h(
        ".fields",
        field("Dates", select(dates, { name: "schedule", value: number ?? "" })),
        field("Context", select(named, { name: "context" })),
      ),
      variables.length > 0 && h("details.more", h("summary", "Variables"), h(".fields.pairs", variables)),
    );
  }

  async function dryRun(ready) {
    await ready;
    return daysTable((await api.post("/backfill", { ...values(), dry_run: true })).days);
  }

  async function onSubmit() {
    const report = await api.post("/backfill", values());
    const count = toLoad(report.days);
    toast(count ? `The backfill of ${plural(count, "date")} has begun.` : "None of these dates needs loading.");
    if (count) go(href("/executions", { plan: report.plan }));
  }

  form.addEventListener("change", ({ target }) => show(dryRun(target === plan && offer())));
  await show(dryRun(offer(chosen?.number)));
}

const toLoad = (days) => days.filter(({ action }) => action === "run" || action === "restart").length;

function daysTable(days) {
  if (!days.length) return h("p", "That schedule fires on none of these dates. Widen them, or choose every date.");
  const columns = [
    { title: "Date", class: "nowrap", cell: ({ date }) => date },
    { title: "What happens", cell: ({ action, instance }) => `${ACTIONS[action]}${instance ? ` (#${instance})` : ""}` },
  ];
  const total = h("strong", `${toLoad(days)} of ${plural(days.length, "date")} to load`);
  return [total, h(".backfill-days", table(columns, days.slice(0, MAX_SHOWN), { label: "Dates" }))];
}
