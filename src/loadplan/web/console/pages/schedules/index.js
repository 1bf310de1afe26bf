// Schedules: what is to come, what came of them, and alerts. `?plan=` narrows all to one plan.

import { api } from "../../lib/api.js";
import { fill, h, loadStyles, patch } from "../../lib/dom.js";
import { every } from "../../lib/live.js";
import { currentQuery, href, setQuery } from "../../lib/router.js";
import { may } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { pageHead, section } from "../../ui/page.js";
import { empty, findingLine, notice } from "../../ui/states.js";
import { tabs } from "../../ui/tabs.js";
import { backfillDialog } from "./backfill.js";
import { alertsTable, firesTable, lateNotice } from "./fires.js";
import { schedulesTable } from "./list.js";
import { RANGES, timeline } from "./timeline.js";
import { ZONE } from "./times.js";

await loadStyles(import.meta.resolve("./schedules.css"));

const SECONDS = 10;
const LIMIT = 200;

export default function ({ root, query: { plan }, signal }) {
  const listing = (path, draw) => async (panel, signal) => {
    const update = async () => patch(panel, draw(await api.get(path, { plan, limit: LIMIT }, { signal })));
    await update();
    every(SECONDS, signal, () => panel.querySelector("details[open]") ?? update());
  };
  const all = [
    { id: "upcoming", label: "Upcoming", draw: (panel, signal) => upcoming(panel, signal, plan) },
    { id: "history", label: "History", draw: listing("/schedules/fires", firesTable) },
    { id: "alerts", label: "Alerts", draw: listing("/alerts", alertsTable) },
  ];
  const backfill = async () => backfillDialog((await api.get("/schedules")).schedules, plan && { plan });
  const head = pageHead(plan ?? "Schedules", {
    trail: plan ? [["Schedules", href("/schedules")]] : [],
    actions: may("operator") && button("Backfill…", backfill),
  });
  fill(root, head, tabs(all, signal).element);
}

async function upcoming(panel, signal, plan) {
  const get = (path, values) => api.get(path, values, { signal });
  const designs = await get("/designs");

  async function update() {
    const [{ schedules, broken }, late] = await Promise.all([get("/schedules", { plan }), get("/schedules/late")]);
    const range = RANGES[currentQuery().range] ?? RANGES.week;
    const advice = "Open a plan in the designer, and add one under its tab Schedules.";
    const rangeButton = ([id, each]) =>
      button(each.label, () => (setQuery({ range: id }), update()), { kind: "quiet", "aria-pressed": each === range });
    const ranges = h(".row.push", Object.entries(RANGES).map(rangeButton));
    patch(
      panel,
      late.filter((fire) => !plan || fire.plan === plan).map(lateNotice),
      broken.map(({ plan, mistakes }) => brokenNotice(plan, mistakes)),
      !schedules.length && empty("Nothing is scheduled", advice, h("a.button", { href: href("/plans") }, "Designer")),
      schedules.length > 0 && [
        section("Timeline", await timeline(range, schedules, signal), ranges),
        section("Schedules", schedulesTable(schedules, designs, update), h("small", `Next is in ${ZONE}`)),
      ],
    );
  }

  await update();
  every(SECONDS, signal, update);
}

function brokenNotice(plan, mistakes) {
  const head = h("p", h("strong", plan), " will not start until this is mended:");
  return notice("error", head, mistakes.slice(0, 3).map(findingLine));
}
