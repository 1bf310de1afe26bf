// Each plan with its recent instances: as bars, their height is the duration.

import { h } from "../../lib/dom.js";
import { dateTime, duration, relative, seconds } from "../../lib/format.js";
import { go, href } from "../../lib/router.js";
import { may } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { menu } from "../../ui/menu.js";
import { empty } from "../../ui/states.js";
import { statusIcon, statusName, tone } from "../../ui/status.js";
import { named, table } from "../../ui/table.js";
import { switchTo } from "../actions/decisions.js";
import { startDialog } from "../actions/start.js";
import { planAddress } from "../designer/addresses.js";
import { contextTag, link, planHref, runHref, runName } from "../parts/links.js";
import { runBadge } from "../parts/runs.js";

const NOTABLE = 0.2; // a smaller change of duration is noise
const NOTABLE_SECONDS = 1;
const FEWEST_TO_COMPARE = 3;

export function planTable({ overview, agenda }, find, refresh) {
  if (!overview.plans.length) {
    const design = may("designer") && h("a.button", { href: href("/plans") }, "Open the designer");
    return empty("There are no plans yet", "Add a YAML file to the project's folder plans.", design);
  }
  const plans = overview.plans.filter(({ plan }) => plan.toLowerCase().includes(find.trim().toLowerCase()));
  if (!plans.length) return empty("No plan has that name", "Type less of it.");
  const schedules = Map.groupBy(agenda.schedules, (each) => each.plan);
  const columns = [
    { title: "Plan", class: "plan", cell: name },
    { title: "Latest", cell: latest },
    { title: "Recent runs", class: "optional", cell: trend },
    { title: "Duration", class: ["nowrap", "optional"], cell: lastDuration },
    { title: "Next", class: "optional", cell: (card) => next(schedules.get(card.plan) ?? []) },
    { title: h("span.unseen", "Actions"), cell: (card) => actions(card, refresh) },
  ];
  return table(columns, plans, { label: "Plans", key: (card) => `${card.plan} ${card.enabled} ${card.has_file}` });
}

function name({ plan, description, enabled, switched_off_by: by, mistake }) {
  const off = !enabled && h("span.tag", by ? `Disabled by ${by}` : "Disabled");
  const invalid = mistake && `${mistake.file}:${mistake.line}: ${mistake.message}`;
  return [
    h(".row", link(planHref(plan), h("strong", plan)), off),
    description && h("small.optional", description),
    invalid && h("div", h("small.warn.toned", statusIcon("warning"), " ", invalid)),
  ];
}

function next(schedules) {
  const times = schedules.filter((each) => each.next).map((each) => seconds(each.next));
  if (times.length) return h("span.nowrap", { title: dateTime(Math.min(...times)) }, relative(Math.min(...times)));
  const follows = (each) => each.active && each.plan_enabled && each.description.startsWith("after ");
  return named(schedules.find(follows)?.description);
}

function latest({ recent: [last] }) {
  if (!last) return h("span.muted", "Never run");
  const when = [h("span.nowrap", relative(last.start)), " ", contextTag(last.context)];
  return h("a.latest", { href: runHref(last) }, runBadge(last), h("small", when));
}

function trend({ recent }) {
  const longest = Math.max(...recent.map((result) => result.seconds ?? 0)) || 1;
  const bars = recent.toReversed().map((result) => {
    const { status, start, seconds } = result;
    const title = [runName(result), statusName(status), dateTime(start), duration(seconds)].filter(Boolean).join(" · ");
    const bar = h("span", { style: { height: `${((seconds ?? 0) / longest) * 24}px` } });
    const attributes = { href: runHref(result), class: tone(status), title, "aria-label": title, tabindex: -1 };
    return h("a", attributes, status !== "done" && statusIcon(status), bar);
  });
  return h(".trend", bars);
}

/** Only loads in one context that went through at once compare. */
function lastDuration({ recent }) {
  const last = recent.find((result) => result.seconds !== null);
  const isWhole = (result) => result.status === "done" && result.run === 1 && result.context === last.context;
  if (!last) return null;
  const earlier = recent.filter((each) => each !== last && isWhole(each)).map((each) => each.seconds);
  const usual = earlier.sort((a, b) => a - b)[earlier.length >> 1];
  const change = isWhole(last) && earlier.length >= FEWEST_TO_COMPARE ? last.seconds / usual - 1 : 0;
  const words = ` ${Math.round(Math.abs(change) * 100)}% ${change > 0 ? "longer" : "shorter"} than usual`;
  const isNotable = Math.abs(change) >= NOTABLE && Math.abs(last.seconds - usual) >= NOTABLE_SECONDS;
  return [duration(last.seconds), isNotable && h("small", words)];
}

function actions({ plan, enabled, has_file }, refresh) {
  const mayRun = may("operator") && has_file;
  const view = (label, path) => ({ label, action: () => go(href(path, { plan })) });
  const items = () => [
    view("Executions", "/executions"),
    view("Sessions", "/sessions"),
    view("Last load", "/last-load"),
    has_file && { label: "Open in the designer", action: () => go(planAddress(plan)) },
    mayRun && "-",
    mayRun && { label: enabled ? "Disable…" : "Enable", action: () => switchTo(!enabled, plan).then(refresh) },
  ];
  const start = { icon: "play", disabled: !enabled, "aria-label": `Start ${plan}` };
  return h(
    ".row.ends",
    mayRun && button(h("span.optional", "Start…"), () => startDialog(plan), { ...start, "data-key": "start" }),
    menu(`More for ${plan}`, items, { icon: "more", iconOnly: true, kind: "quiet" }),
  );
}
