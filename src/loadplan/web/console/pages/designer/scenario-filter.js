import { h } from "../../lib/dom.js";
import { searchBox, select } from "../../ui/field.js";

export const TYPES = {
  sql: "SQL",
  shell: "Shell",
  python: "Python",
  procedure: "Procedure",
  package: "Package",
  mapping: "Mapping",
  yaml: "YAML",
};

/** Whether a text holds each of the words that were typed. */
export const holdsAll = (text, typed) =>
  typed.toLowerCase().split(/\s+/).every((word) => text.toLowerCase().includes(word));

/** Controls that narrow scenarios by name and type. `onChange` hears of each change. */
export function scenarioFilter(onChange, { search: text = "", type: chosen = "" } = {}) {
  const search = searchBox("Find a scenario", { value: text, oninput: onChange });
  const choices = [["", "All types"], ...Object.entries(TYPES).slice(0, -1)];
  const type = select(choices, { "aria-label": "Type of scenario", value: chosen, onchange: onChange });
  const accepts = (each) => holdsAll(each.name, search.value) && [each.type, ""].includes(type.value);
  return { element: h(".row.scenario-filter", search, type), search, type, accepts };
}
