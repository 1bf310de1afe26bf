// The form of the selected step: first what it does, then the properties that steps share.

import { h } from "../../../lib/dom.js";
import { button } from "../../../ui/button.js";
import { icon } from "../../../ui/icon.js";
import { planAddress, scenarioAddress } from "../addresses.js";
import { isMap, listOf, rename, set } from "../draft/document.js";
import { pair } from "../forms/form.js";
import { addVariable } from "../forms/variables.js";
import { chooseScenario } from "./lookup.js";
import { KINDS, operatorOf, OPERATORS } from "./nodes.js";
import { properties } from "./properties.js";

const FIRST = { keep: true, "data-first": true };
const HOLDERS = [["serial", "One after another"], ["parallel", "All at once"], ["graph", "In dependency order"]];
const about = (text) => h("p.muted", text);

function nameField(form, node, options) {
  const placeholder = ["sql", "shell", "python", "wait"].includes(node.kind) ? null : node.name;
  return form.text("name", "Name", { placeholder: form.has("name") ? null : placeholder, ...options });
}

function holder(form, node) {
  function change(next, step) {
    const [kind] = HOLDERS.find(([each]) => each in step);
    return next === kind ? [] : [rename(form.pathOf(kind), next)];
  }
  return [
    nameField(form, node, { "data-first": true }),
    form.chooser("Runs its steps", HOLDERS, node.kind, change),
    node.kind === "graph" && form.list("exclude", "Leave out", { hint: "Selectors, with commas between" }),
  ];
}

const PARTS = {
  root: () => about("It runs its steps one after another. Its properties hold for the whole plan."),
  serial: holder,
  parallel: holder,
  graph: holder,
  sql: (form, node) => [
    nameField(form, node),
    form.text("sql", "SQL", { ...FIRST, rows: 8, hint: "Write a variable as ${name}" }),
  ],
  shell: (form, node) => [
    nameField(form, node),
    form.text("shell", "Script", { ...FIRST, rows: 6, hint: 'Variables are in its environment: "$name"' }),
  ],
  python: (form, node) => [
    nameField(form, node),
    form.text("python", "Function", { ...FIRST, hint: "package.module:function" }),
  ],

  run(form, node, { project }) {
    async function lookUp() {
      const name = await chooseScenario(project);
      if (name) form.reshape(set(form.pathOf("run"), name));
    }
    const open = h("a.button.quiet", { href: scenarioAddress(String(form.get("run"))) }, "Open the scenario");
    return [
      nameField(form, node),
      form.text("run", "Scenario", FIRST),
      h(".row", !form.disabled && button("Look up…", lookUp), open),
    ];
  },

  plan: (form, node, { project }) => [
    nameField(form, node),
    form.choice("plan", "Plan", project.plans.filter((name) => name !== form.draft.name), {
      normally: null,
      reshapes: true,
      first: true,
      hint: "Its steps, variables and handlers come along.",
    }),
    form.get("plan") && h("p", h("a", { href: planAddress(String(form.get("plan"))) }, "Open the plan")),
  ],

  wait(form, node) {
    const keyOf = (wait) => (isMap(wait) && "sql" in wait ? "sql" : "file");
    const key = keyOf(form.get("wait"));
    const change = (next, { wait }) =>
      next === keyOf(wait) ? [] : [set(form.pathOf("wait"), { [next]: "", ...(wait?.every && { every: wait.every }) })];
    return [
      nameField(form, node),
      form.chooser("Waits for", [["file", "A file"], ["sql", "A query"]], key, change),
      key === "file"
        ? form.text(["wait", "file"], "File", { ...FIRST, hint: "A path or a glob. It may hold variables." })
        : form.text(["wait", "sql"], "Query", { ...FIRST, rows: 4, hint: "Until it is not null, false or 0." }),
      pair(
        form.text(["wait", "every"], "Look every", { placeholder: "1s" }),
        key === "file" && form.text(["wait", "stable_for"], "Unchanged for"),
        form.has(["wait", "connection"]) && form.text(["wait", "connection"], "Connection of the query"),
      ),
    ];
  },

  case(form, node, { project }) {
    async function declare() {
      const name = await addVariable(form.draft);
      if (name) form.reshape(set(form.pathOf("case"), name));
    }
    const hint = "The first When that matches runs; failing that, the Else. Add them with Add step.";
    return [
      nameField(form, node),
      form.choice("case", "Variable", project.variableNames(form.draft), { normally: null, first: true, hint }),
      !form.disabled && h(".row", button("New variable…", declare, { icon: "plus" })),
    ];
  },

  when(form, node) {
    const key = operatorOf(form.get([]));
    function change(next, when) {
      const old = operatorOf(when);
      if (next === old) return [];
      const values = old === "is_null" ? [] : listOf(when[old]).filter(Boolean);
      const value = next === "is_null" ? "true" : next === "in" ? values : (values[0] ?? "");
      return [...(old ? [rename(form.pathOf(old), next)] : []), set(form.pathOf(next), value)];
    }
    const operand = {
      in: () => form.list("in", "Values", { ...FIRST, hint: "With commas between" }),
      is_null: () => form.choice("is_null", "Value", [["true", "Yes"], ["false", "No"]], { normally: null }),
    }[key];
    return [
      nameField(form, node),
      pair(
        form.chooser(`When ${node.parent.value.case}`, Object.entries(OPERATORS), key ?? "", change),
        key && (operand?.() ?? form.text(key, "Value", FIRST)),
      ),
      form.flag("enabled", "Enabled", { normally: true }),
    ];
  },

  else: () => about("Its steps run if no When matches."),
  unknown: () => about("This is none of the kinds of step. Mend it under Text, or delete it."),
  selector: (form) =>
    form.text([], "Selector", { ...FIRST, hint: "A name or glob (stage/*), layer:stage, keyword:daily, +X or X+" }),
  handler: (form, node, { commands }) => [
    about("Its steps run when a step that names it under Exception fails. They can use error_step and error_message."),
    !form.disabled && h(".row", button("Rename…", () => commands.renameHandler())),
  ],
};

export function inspector(form, node, context) {
  const hasProperties = !["when", "else", "handler", "selector", "unknown"].includes(node.kind);
  return [
    h("h2.row", icon(KINDS[node.kind].icon), node.parent ? KINDS[node.kind].name : node.name),
    PARTS[node.kind](form, node, context),
    hasProperties && properties(form, node, context.project),
  ];
}
