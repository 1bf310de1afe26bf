import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { button } from "../../ui/button.js";
import { dialog } from "../../ui/dialog.js";
import { checkbox, field, input, select } from "../../ui/field.js";
import { notice } from "../../ui/states.js";
import { instanceHref, link } from "../parts/links.js";
import { agentField, commonOptions, givenVariables, launcher, logLevelField, variableField } from "./launching.js";
import { rival, unfinished } from "./refusals.js";
import { restartDialog } from "./restart.js";

/** Starts a plan or a scenario, and shows its run. The form begins with `context`, `values` and `chosen`. */
export async function startDialog(plan, context = null, values = {}, chosen = {}) {
  const offer = await api.get("/plans/start-form", { plan });
  const [agent, variables, refusal] = [h("div"), h(".stack.trouble"), h(".trouble", { role: "alert" })];
  const choices = offer.contexts.map((each) => [each.context ?? "", each.context ?? "Default"]);
  const contexts = select(choices, { value: context ?? "", onchange });
  const launch = launcher("/runs");
  const body = [
    offer.description && h("p.muted", offer.description),
    offer.switched_off_by && notice("warning", `${offer.switched_off_by} has disabled it. Enable it first.`),
    h(".fields", field("Context", contexts), agent, logLevelField(offer.log_level)),
    variables,
    moreOptions(offer, values, chosen),
    refusal,
  ];
  const { form, close } = dialog({ title: `Start ${plan}`, body, submit: "Start", onSubmit });
  variables.addEventListener("input", () => fill(refusal)); // with other values it is other work
  showContext(values);

  function onchange() {
    showContext(givenVariables(variables));
  }

  function showContext(typed) {
    const own = offer.contexts[Math.max(contexts.selectedIndex, 0)];
    const fields = own.variables.map((each) => variableField(each, hintFor(each), isNeeded(each)));
    fill(agent, agentField(own.agents));
    fill(variables, fields.length > 0 && [h("h3", "Variables"), h(".fields.pairs", fields)]);
    for (const each of variables.querySelectorAll("[data-variable]")) {
      if (Object.hasOwn(typed, each.dataset.variable)) each.value = typed[each.dataset.variable];
    }
    fill(refusal);
  }

  async function onSubmit({ elements }) {
    const selectors = (name) => elements[name].value.split(/[\s,]+/).filter(Boolean);
    try {
      await launch({
        ...commonOptions(form),
        target: plan,
        context: contexts.value || null,
        variables: givenVariables(form),
        jobs: elements.jobs.valueAsNumber || null,
        select: selectors("select"),
        exclude: selectors("exclude"),
        fresh: Boolean(elements.fresh?.checked),
      });
    } catch (error) {
      if (!unfinished(error) && !rival(error)) throw error;
      fill(refusal, notice("warning", waysOut(error))).scrollIntoView({ block: "nearest" });
      return false;
    }
  }

  function waysOut(error) {
    const instance = unfinished(error)?.instance ?? rival(error);
    const other = link(instanceHref(instance), `Instance ${instance}`);
    if (rival(error)) return h("p", other, " is still running, and the two conflict. Wait for it, or stop it.");
    const restart = () => restartDialog(Number(instance)).then(close);
    return [
      h("p", other, unfinished(error).why),
      h(".row", button("Restart it instead…", restart, { icon: "restart" })),
      checkbox("Abandon it, and start from the beginning", { name: "fresh" }, "Rows may be doubled or lost."),
    ];
  }
}

const isNeeded = (variable) => variable.required && variable.value === null && !variable.refresh;

function hintFor(variable) {
  const otherwise = variable.refresh ? "Refreshed unless given" : variable.value && `Default: ${variable.value}`;
  return [variable.description, isNeeded(variable) ? "Required" : otherwise].filter(Boolean).join(" · ");
}

function moreOptions({ jobs }, { load_date = "" }, { select = [], exclude = [] }) {
  const date = variableField({ name: "load_date", type: "date" }, "Default: today");
  const selectors = (name, list) => input({ name, value: list.join(", ") });
  date.querySelector("input").value = load_date;
  const fields = [
    date,
    field("Sessions at once", input({ name: "jobs", type: "number", min: 1 }), `Default: ${jobs}`),
    field("Only these loaders", selectors("select", select), "Of graphs, such as stage/* or +mart/sales"),
    field("Without these loaders", selectors("exclude", exclude)),
  ];
  const open = Boolean(load_date || select.length || exclude.length);
  return h("details.more", { open }, h("summary", "More options"), h(".fields.pairs", fields));
}
