// Upcoming fire times, a row for each schedule, on the browser's clock.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { clock, dateTime, now, plural, seconds } from "../../lib/format.js";
import { shortDay, ZONE } from "./times.js";

const MAX_TIMES = 3000; // of one answer
const SLOTS = 400; // fire times that are closer than this part of the width share a mark

// `hours` lie between the labels of the axis.
export const RANGES = {
  day: { label: "24 hours", days: 1, hours: 4 },
  week: { label: "7 days", days: 7, hours: 24 },
  month: { label: "30 days", days: 30, hours: 120 },
};

export async function timeline(range, schedules, signal) {
  const [start, span] = [now(), range.days * 86400];
  const end = new Date((start + span) * 1000).toISOString();
  const fetchTimes = (plan) => api.get("/schedules/times", { plan, end, count: MAX_TIMES }, { signal });
  const active = schedules.filter((each) => each.next);
  if (!active.length) return h("p.muted", "No schedule has a fire time ahead. Enable one below.");
  let answers = [await fetchTimes(null)];
  if (answers[0].length === MAX_TIMES) {
    // One that fires often has crowded out the others. A plan with a mistake has no answer of its own.
    const plans = [...new Set(active.map((each) => each.plan))];
    answers = await Promise.all(plans.map((plan) => fetchTimes(plan).catch(() => [])));
  }
  const share = (moment) => Math.min(1, Math.max(0, (seconds(moment) - start) / span));
  const left = (moment) => ({ left: `${share(moment) * 100}%` });
  const stretch = (from, to) => ({ ...left(from), width: `${(share(to) - share(from)) * 100}%` });
  const ticks = ticksOf(start, span, range.hours);
  const bySchedule = Map.groupBy(answers.flat(), (each) => `${each.schedule} ${each.plan}`);
  const cutAt = new Map(answers.filter((all) => all.length === MAX_TIMES).map((all) => [all[0].plan, all.at(-1).at]));

  function mark({ at, deadline }) {
    const title = `${dateTime(at)}${deadline ? `, due by ${dateTime(deadline)}` : ""}`;
    const due = deadline && h("span.due", { title, style: stretch(at, deadline) });
    return [due, h("span.fire", { title, style: left(at) })];
  }

  function lane({ plan, number: position, context }) {
    const [times, cut] = [bySchedule.get(`${position} ${plan}`) ?? [], cutAt.get(plan)];
    const distinct = new Map(times.toReversed().map((each) => [Math.round(share(each.at) * SLOTS), each]));
    const count = cut ? "" : plural(times.length, "time");
    const track = h(
      ".lane-track",
      { role: "img", "aria-label": `It fires ${count || "many times"} in ${range.label}` },
      ticks.map((at) => h("span.rule", { style: left(at) })),
      [...distinct.values()].map(mark),
      cut && h("small.beyond", { style: stretch(cut, end) }, "Too many to show"),
    );
    const which = h("small", `no. ${position}`, context && `, ${context}`);
    const name = h("span.lane-name", { title: plan }, plan, " ", which);
    return h(".lane", { "data-key": `${position} ${plan}` }, name, track, h("small.number", count));
  }

  const named = (at) => (clock(at) === "00:00:00" ? shortDay(at) : clock(at).slice(0, 5));
  const label = (at) => h("small", { style: left(at) }, named(at));
  const axis = h(".lane.axis", { "aria-hidden": true }, h("span"), h(".lane-track", ticks.map(label)), h("span"));
  const key = h("small", `From now on, in ${ZONE}. A mark is a fire time, and a bar reaches to its deadline.`);
  return [h(".card.lanes", axis, active.map(lane)), key];
}

function ticksOf(start, span, hours) {
  const [date, found] = [new Date(start * 1000), []];
  for (date.setHours(0, 0, 0, 0); date / 1000 < start + span * 0.98; date.setHours(date.getHours() + hours)) {
    if (date / 1000 > start) found.push(date / 1000);
  }
  return found;
}
