import { h } from "../../../lib/dom.js";
import { button } from "../../../ui/button.js";
import { entriesOf, isTrue, set } from "../draft/document.js";
import { renameEverywhere } from "../steps/references.js";
import { collection } from "./collection.js";
import { named, pair } from "./form.js";
import { askName } from "./naming.js";

const TYPES = named(["text", "number", "date", "timestamp", "boolean"]);
const EXAMPLES = { date: "2027-03-01", timestamp: "2027-03-01 02:00", boolean: "true or false" };
const SECRET = "Never stored, and masked in all output. Write its default as ${env.NAME}.";
const KEEP = [["", "No"], ["latest", "The latest value"], ["history", "Every value"]];

export const ownVariables = (draft) => entriesOf(draft.document.variables).map(([name]) => name);

/** Resolves to the new variable's name, if one was given. */
export async function addVariable(draft) {
  const hint = "Letters, digits and _. SQL uses it as ${name}, and a shell step as $name.";
  const name = await askName("New variable", "Add", { taken: ownVariables(draft), hint });
  if (name) draft.edit(() => [set(["variables", name], {})]);
  return name;
}

export function variablesTab(panel, signal, { draft, project }) {
  async function rename(name, choose) {
    const hint =
      "Cases, set, refresh and schedules follow, but scripts do not. The checks find the old name in SQL. " +
      `Look for $${name} in shell scripts yourself.`;
    const newName = await askName(`Rename ${name}`, "Rename", { value: name, taken: ownVariables(draft), hint });
    if (!newName) return;
    draft.edit((document) => renameEverywhere(document, "variables", name, newName));
    choose(newName);
  }

  const draw = (form, name, choose) => [
    h(".row", h("h2", name), !form.disabled && button("Rename…", () => rename(name, choose), { kind: "quiet" })),
    pair(
      form.choice("type", "Type", TYPES, { normally: "text", reshapes: true }),
      form.text("default", "Default", {
        placeholder: EXAMPLES[form.get("type")],
        secret: isTrue(form.get("secret")),
        "data-first": true,
      }),
    ),
    form.text("description", "Description"),
    form.flag("required", "Required", { hint: "A run does not start without a value." }),
    form.flag("nullable", "Nullable", { hint: "Steps may use it when it has no value." }),
    form.flag("secret", "Secret", { hint: SECRET, reshapes: true }),
    form.text("refresh", "Refresh query", { rows: 3, hint: "Gives its value, on steps that list it under Refresh." }),
    pair(
      form.choice("connection", "Connection of the query", [["", "Default"], ...project.connections]),
      form.choice("keep", "Keep between runs", KEEP),
    ),
    form.flag("refresh_wins", "Refresh wins", { hint: "Steps refresh it even if a startup value was given." }),
    form.flag("independent", "Independent", { hint: "Runs that differ in its value do not hold each other back." }),
    form.flag("hand_on", "Hand on", { hint: "The steps after one that gives it a value see that value." }),
  ];

  return collection(panel, signal, draft, {
    key: "variables",
    noun: "variable",
    advice: "A variable takes a value at the start or from a query. Scripts and case steps use it.",
    describe(value, name) {
      const shown = isTrue(value?.secret) ? "secret" : value?.default != null && `default ${value.default}`;
      return [name, [value?.type ?? "text", shown, value?.refresh && "refreshed"].filter(Boolean).join(" · ")];
    },
    draw,
    add: () => addVariable(draft),
  });
}
