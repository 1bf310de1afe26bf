// /plans lists the files, /plans/NAME edits a plan, and /plans?scenario=NAME a scenario.

import { loadStyles } from "../../lib/dom.js";
import { library } from "./library.js";
import { planEditor } from "./plan.js";
import { scenarioEditor } from "./scenario.js";

await Promise.all(["./designer.css", "./steps/steps.css"].map((file) => loadStyles(import.meta.resolve(file))));

export default function ({ root, parts, query, signal }) {
  if (parts.length) return planEditor(root, parts.join("/"), signal);
  return query.scenario ? scenarioEditor(root, query.scenario, signal) : library(root, signal);
}
