// Each schedule with its state, and its switch.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { dateTime, relative, sentence } from "../../lib/format.js";
import { href } from "../../lib/router.js";
import { may } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { badge } from "../../ui/status.js";
import { toast } from "../../ui/toast.js";
import { actionsColumn, records } from "../admin/records.js";
import { addressOf } from "../designer/addresses.js";
import { contextTag, link } from "../parts/links.js";
import { backfillDialog } from "./backfill.js";
import { outcome } from "./fires.js";

export function schedulesTable(schedules, designs, update) {
  async function change({ plan, number, active, plan_enabled: isPlanOn }) {
    await api.post(active ? "/plans/disable" : "/plans/enable", { plan, schedule: isPlanOn ? number : null });
    toast(`${isPlanOn ? `Schedule ${number} of ${plan}` : plan} is ${active ? "disabled" : "enabled"} from now on.`);
    await update();
  }

  function actions(each) {
    const verb = each.active ? "Disable" : each.plan_enabled ? "Enable" : "Enable plan";
    const editing = addressOf(designs, each.place.replace(/:\d+$/, ""), { tab: "schedules", item: each.number - 1 });
    return [
      may("operator") && button(verb, () => change(each)),
      may("operator") && button("Backfill…", () => backfillDialog(schedules, each), { kind: "quiet" }),
      editing && h("a.button.quiet", { href: editing }, may("designer") ? "Edit" : "View"),
    ];
  }

  const two = (first, second) => [h("div", first), second && h("small", second)];
  const planCell = ({ plan, number, context }) => [
    link(href("/schedules", { plan }), plan),
    h("small", ` no. ${number} `),
    contextTag(context),
  ];
  const state = ({ active, plan_enabled: isPlanOn, switched_by: who }) => {
    const shown = active ? badge("done", "Active") : badge("not_run", isPlanOn ? "Inactive" : "Plan disabled");
    return two(shown, who && `by ${who}`);
  };
  const columns = [
    { title: "Plan", cell: planCell },
    { title: "When", cell: ({ description, agent }) => two(sentence(description), agent && `on ${agent}`) },
    { title: "State", cell: state },
    { title: "Next", class: "nowrap", cell: ({ next }) => next && two(dateTime(next), relative(next)) },
    { title: "Last", class: "nowrap", cell: ({ last }) => last && two(outcome(last), relative(last.at)) },
    actionsColumn(actions),
  ];
  const key = ({ plan, number, description }) => `${number} ${plan} ${description}`;
  return records(columns, schedules, { label: "Schedules", key });
}
