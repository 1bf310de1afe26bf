import { href } from "../../lib/router.js";

export const libraryAddress = (kind) => href("/plans", { tab: kind === "scenario" ? "scenarios" : null });
export const planAddress = (name, query) => href(`/plans/${name.split("/").map(encodeURIComponent).join("/")}`, query);
export const scenarioAddress = (name) => href("/plans", { scenario: name });

/** Of the plan or scenario that is in a file, if any. */
export function addressOf({ plans, scenarios }, file, planQuery) {
  const [plan, scenario] = [plans, scenarios].map((entries) => entries.find((each) => each.file === file));
  return plan ? planAddress(plan.name, planQuery) : scenario && scenarioAddress(scenario.name);
}
