import { api } from "../../../lib/api.js";
import { fill, h } from "../../../lib/dom.js";
import { relative, sentence } from "../../../lib/format.js";
import { sleep } from "../../../lib/live.js";
import { href } from "../../../lib/router.js";
import { may } from "../../../lib/user.js";
import { wallClock, ZONE } from "../../schedules/times.js";
import { insert, isMap, isTrue, listOf, remove, rename, set } from "../draft/document.js";
import { collection } from "./collection.js";
import { group, pair } from "./form.js";

const MISSED = [["latest", "Make up the last"], ["skip", "Skip them"], ["all", "Make up each"]];

// Each form of a schedule: its name, its first value, and the label and hint of that value. `at` is a time of day.
const FORMS = {
  daily: { name: "Daily", first: "02:00", label: "Times of day", hint: "02:30, or several with commas" },
  hourly: { name: "Hourly", first: "0", label: "Minutes past the hour", hint: "15, or 0, 30" },
  weekly: { name: "Weekly", first: "mon", label: "Days", hint: "mon, thu or mon-fri", at: true },
  monthly: { name: "Monthly", first: "1", label: "Days", hint: "15, last, second tuesday, last workday", at: true },
  yearly: { name: "Yearly", first: "12-31", label: "Month and day", hint: "12-31", at: true },
  every: { name: "At intervals", first: "30m", label: "Every", hint: "10m, 2h or 7d", at: true, single: true },
  once: { name: "Once", first: "", label: "Date and time", hint: "2027-03-01 02:00", single: true },
  cron: { name: "Cron", first: "0 2 * * *", label: "Expression", hint: "minute hour day month weekday", single: true },
  after: { name: "After another plan", first: "", label: "Plan", hint: "PLAN, or PROJECT:PLAN", single: true },
  on_startup: { name: "When a scheduler starts", first: "true" },
};

const formOf = (schedule) => Object.keys(FORMS).find((key) => isMap(schedule) && key in schedule);

export function schedulesTab(panel, signal, { draft, project }) {
  const draw = (form) => [
    form.flag("active", "Active", { normally: true, hint: "An inactive one waits to be enabled under Schedules." }),
    timing(form, project),
    preview(form, signal),
    pair(
      form.choice("context", "Context", [["", "The scheduler's"], ...project.contexts]),
      form.choice("agent", "Logical agent", [["", "The plan's"], ...project.agents]),
      form.text("deadline", "Deadline", { hint: "06:00 or 2h. Past it, the load is late." }),
    ),
    form.values("variables", "Startup values", project.variableNames(draft)),
    limits(form),
    cycle(form),
  ];

  function add() {
    const index = listOf(draft.document.schedules).length;
    draft.edit(() => [insert(["schedules", index], { daily: "02:00", timezone: ZONE })]);
    return index;
  }

  const advice = "A schedule starts the plan by itself: daily, monthly, by cron, or after another plan.";
  return collection(panel, signal, draft, { key: "schedules", noun: "schedule", advice, describe, draw, add });
}

function describe(schedule, index) {
  const key = formOf(schedule);
  const value = FORMS[key]?.label && listOf(schedule[key]?.minute ?? schedule[key]).join(", ");
  const isOff = schedule?.active && !isTrue(schedule.active);
  const notes = [value, schedule?.at && listOf(schedule.at).join(", "), schedule?.context, isOff && "inactive"];
  return [`${index + 1}. ${FORMS[key]?.name ?? "Schedule"}`, notes.filter(Boolean).join(" · ")];
}

function timing(form, project) {
  const key = formOf(form.get([]));
  const { label, hint, at, single } = FORMS[key] ?? {};

  const change = (next, schedule) => inForm(next, schedule, form);
  const choices = Object.entries(FORMS).map(([each, { name }]) => [each, name]);
  const options = { hint, keep: true, "data-first": true, suggest: key === "after" ? project.plans : null };
  const place = isMap(form.get(key ?? [])) ? [key, "minute"] : key;
  return pair(
    form.chooser("Runs", choices, key ?? "", change),
    label && (single ? form.text(key, label, options) : form.list(place, label, { ...options, bare: true })),
    (at || form.has("at")) && form.list("at", "At", { placeholder: "00:00", bare: true }),
    form.text("timezone", "Time zone", { placeholder: "The host's", suggest: Intl.supportedValuesOf("timeZone") }),
  );
}

/** The edits that give a schedule another form. It keeps its time of day, if that form has one. */
function inForm(next, schedule, { pathOf }) {
  const key = formOf(schedule);
  if (next === key) return [];
  const time = schedule?.at ?? (key === "daily" && !isTrue(schedule.daily) ? schedule.daily : undefined);
  const hasAt = schedule?.at !== undefined;
  return [
    key && rename(pathOf(key), next),
    set(pathOf(next), (next === "daily" && time) || FORMS[next].first),
    hasAt && !FORMS[next].at && remove(pathOf("at")),
    !hasAt && time && FORMS[next].at && next !== "every" && set(pathOf("at"), time),
  ].filter(Boolean);
}

function limits(form) {
  const keys = ["from", "until", "between", "except_weekdays", "except_monthdays", "holidays"];
  return group(
    "Only on some days and hours",
    keys.some(form.has),
    pair(
      form.text("from", "From", { hint: "The first day or moment" }),
      form.text("until", "Until", { hint: "The last day or moment" }),
      form.list("between", "Between", { hint: "08:00, 18:00" }),
    ),
    pair(
      form.list("except_weekdays", "Except weekdays", { hint: "sat, sun" }),
      form.list("except_monthdays", "Except days of the month", { hint: "1, last" }),
      form.list("holidays", "Except holidays", { hint: "DE, US-NY, 12-24" }),
    ),
  );
}

function cycle(form) {
  return group(
    "Attempts, repeats and missed times",
    ["attempts", "delay", "stop_after", "repeat", "missed"].some(form.has),
    pair(
      form.text("attempts", "Attempts", { placeholder: "1", hint: "Later ones restart from the failure" }),
      form.text("delay", "Pause between attempts", { hint: "30s, 5m" }),
      form.text("stop_after", "Stop after", { hint: "Counted from the first start" }),
    ),
    pair(
      form.text(["repeat", "count"], "Repeat: instances in all"),
      form.text(["repeat", "interval"], "Repeat: pause between"),
      form.text(["repeat", "for"], "Repeat: for at most"),
    ),
    form.choice("missed", "Times missed while no scheduler ran", [["", "Default"], ...MISSED]),
  );
}

/** The schedule in words and its next fire times, as it is typed. */
function preview(form, signal) {
  const { draft } = form;
  if (!may("designer")) return h("p", h("a", { href: href("/schedules", { plan: draft.name }) }, "Next fire times"));
  const element = h(".fire-times", { role: "region", "aria-label": "Next fire times" });
  let asked;

  async function update() {
    const schedule = form.get([]);
    if (schedule === asked || (asked && !element.isConnected)) return;
    const isFirst = !asked;
    asked = schedule;
    if (!isFirst) await sleep(0.2);
    if (schedule !== asked) return;
    const content = await api.post("/schedules/preview", { schedule, count: 6 }, { signal }).then(times, () => null);
    if (schedule === asked) fill(element, content ?? h("small", "The next fire times show once it has no mistake."));
  }

  draft.addEventListener("change", update, { signal });
  update();
  return element;
}

function times({ description, times }) {
  const items = times.map((at) => h("li", h("span.nowrap", wallClock(at)), " ", h("small", relative(at))));
  const none = h("small", "It has no fire time ahead that the clock decides.");
  return [h("strong", sentence(description)), items.length ? h("ol.plain", items) : none];
}
