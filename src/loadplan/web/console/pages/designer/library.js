// The project's plans and scenarios, folder by folder.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { number } from "../../lib/format.js";
import { currentQuery, go, setQuery } from "../../lib/router.js";
import { may, me } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { searchBox } from "../../ui/field.js";
import { menu } from "../../ui/menu.js";
import { pageHead } from "../../ui/page.js";
import { empty, notice } from "../../ui/states.js";
import { tabs } from "../../ui/tabs.js";
import { versionsTab } from "../admin/versions.js";
import { planAddress, scenarioAddress } from "./addresses.js";
import { hasDraft } from "./draft/drafts.js";
import { newPlan, newScenario, planItems } from "./files.js";
import { holdsAll, scenarioFilter, TYPES } from "./scenario-filter.js";

const MAX_OPEN = 300; // entries; with more, folders start closed

export async function library(root, signal) {
  const { plans, scenarios, read_only: reason } = await api.get("/designs", {}, { signal });
  const why = reason ?? (!may("designer") && `changes take the role designer, and yours is ${me.role}`);
  const unsaved = (kind, name) => hasDraft(kind, name) && h("span.tag", "Unsaved changes");

  async function makeScenario(start) {
    const name = await newScenario(start);
    if (name) go(scenarioAddress(name));
  }

  const planRow = ({ name, description }, short) => [
    h("a", { href: planAddress(name) }, short),
    unsaved("plan", name),
    h("span.note", description),
    !why && menu(`Actions for ${name}`, () => planItems(name), { kind: "quiet", icon: "more", iconOnly: true }),
  ];
  const scenarioRow = ({ name, type }, short) => [
    h("a", { href: scenarioAddress(name) }, short),
    unsaved("scenario", name),
    h("span.note"),
    h("small", TYPES[type]),
  ];

  function drawPlans(panel) {
    const search = searchBox("Find a plan", { value: currentQuery().search, oninput: update });
    const list = h(".stack");
    function update() {
      setQuery({ search: search.value });
      const found = plans.filter(({ name, description }) => holdsAll(`${name} ${description ?? ""}`, search.value));
      fill(list, folders(found, "plan", planRow, !why && newPlan));
    }
    update();
    const advice = "A plan is a tree of steps that run scenarios in series, in parallel or by their tables.";
    fill(panel, plans.length ? [h(".row", search), list] : empty("There are no plans yet", advice));
  }

  function drawScenarios(panel) {
    const [filter, list] = [scenarioFilter(update, currentQuery()), h(".stack")];
    function update() {
      setQuery({ search: filter.search.value, type: filter.type.value });
      fill(list, folders(scenarios.filter(filter.accepts), "scenario", scenarioRow, !why && makeScenario));
    }
    update();
    const advice = "A scenario is one unit of work. Write one in SQL here, or put files in the scenarios folder.";
    fill(panel, scenarios.length ? [filter.element, list] : empty("There are no scenarios yet", advice));
  }

  const actions = !why && [
    button("New SQL scenario", () => makeScenario("")),
    button("New plan", () => newPlan(""), { kind: "primary", icon: "plus" }),
  ];
  const all = [
    { id: "plans", label: "Plans", draw: drawPlans },
    { id: "scenarios", label: "Scenarios", draw: drawScenarios },
    may("designer") && versionsTab,
  ];
  fill(root, pageHead("Designer", { actions }), why && notice("info", `Read-only: ${why}.`), tabs(all, signal).element);
}

/** A folder's rows are drawn when it is first open. `make(start)` makes a new entry whose name starts so. */
function folders(entries, noun, row, make) {
  if (!entries.length) return empty(`No ${noun} matches`, "Type less, or another part of its name.");
  const groups = [...Map.groupBy(entries, ({ folder }) => folder)].sort(([one], [other]) => one.localeCompare(other));
  return groups.map(([folder, held]) => {
    const rows = () => h("ul.plain", held.map((each) => h("li", row(each, each.name.split("/").at(-1)))));
    if (!folder) return h(".folder", rows());
    const look = { kind: "quiet", icon: "plus", iconOnly: true };
    const adder = make && button(`New ${noun} in ${folder}`, () => make(`${folder}/`), look);
    const open = entries.length <= MAX_OPEN;
    const ontoggle = ({ target }) => target.querySelector("ul") ?? target.append(rows());
    const title = h("summary", h("strong", `${folder}/`), " ", h("small", number(held.length)));
    return h(".folder", h("details", { open, ontoggle }, title, open && rows()), adder);
  });
}
