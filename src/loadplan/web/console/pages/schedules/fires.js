// What became of fire times, and the alerts that were raised.

import { h } from "../../lib/dom.js";
import { dateTime, label, plural, sentence } from "../../lib/format.js";
import { href } from "../../lib/router.js";
import { empty, notice } from "../../ui/states.js";
import { badge } from "../../ui/status.js";
import { records } from "../admin/records.js";
import { contextTag, instanceLink, link } from "../parts/links.js";

// The status whose look each state of a fire time, kind of alert and state of a delivery borrows.
const LOOKS = {
  ...{ due: "waiting", failed: "error", missed: "skipped", refused: "blocked" },
  ...{ lost: "error", late: "warning", sent: "done", pending: "waiting" },
};

const state = (name) => badge(LOOKS[name] ?? name, label(name));
const planCell = ({ plan, context }) => [link(href("/schedules", { plan }), plan), " ", contextTag(context)];

/** Its instance's status if it has one, since a person may have restarted it since. */
export function outcome({ state: name, status, instance, late_since: isLate }) {
  const shown = status ? badge(status) : state(name);
  return h("span.outcome", shown, instanceLink(instance), isLate && h("span.tag", "late"));
}

export function lateNotice(fire) {
  const where = fire.context ? ` in ${fire.context}` : "";
  const text = `${where} is late: its load for ${fire.load_date} has the deadline ${dateTime(fire.deadline)}.`;
  return notice("warning", h(".row", h("span", h("strong", fire.plan), text), outcome({ ...fire, late_since: null })));
}

export function firesTable(fires) {
  if (!fires.length) return empty("No schedule has fired yet", "Fire times of the last 90 days show here.");
  const columns = [
    { title: "Fire time", class: "nowrap", cell: ({ at }) => dateTime(at) },
    { title: "Plan", cell: planCell },
    { title: "Result", cell: outcome },
    { title: "Load date", class: ["nowrap", "optional"], cell: (fire) => fire.load_date },
    { title: "Deadline", class: ["nowrap", "optional"], cell: ({ deadline }) => dateTime(deadline) },
    { title: "Why", cell: ({ reason }) => reason && h("span.why", sentence(reason)) },
  ];
  return records(columns, fires, { label: "Past fire times" });
}

export function alertsTable(alerts) {
  if (!alerts.length) return empty("No alert has been raised", "Failed, late, missed and refused loads show here.");
  const columns = [
    { title: "Time", class: "nowrap", cell: ({ at }) => dateTime(at) },
    { title: "Kind", cell: ({ kind }) => state(kind) },
    { title: "Alert", cell: ({ title, body }) => h("details.why", h("summary", title), h("p.lines.muted", body)) },
    { title: "Instance", cell: ({ instance }) => instanceLink(instance) },
    { title: "Sent to", cell: ({ deliveries: all }) => (all.length ? all.map(delivery) : h("small", "Nobody")) },
  ];
  return records(columns, alerts, { label: "Alerts", key: ({ id }) => `alert ${id}` });
}

function delivery({ to, state: name, tries, error }) {
  const trouble = error && name !== "sent" && h("p", h("small", `${plural(tries, "attempt")}: ${error}`));
  return h("div", h(".outcome", state(name), h("code", to)), trouble);
}
