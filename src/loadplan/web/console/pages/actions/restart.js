import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { dialog } from "../../ui/dialog.js";
import { checkbox, radios } from "../../ui/field.js";
import { loading, problem } from "../../ui/states.js";
import { instanceName } from "../parts/links.js";
import { agentField, commonOptions, givenVariables, launcher, logLevelField, variableField } from "./launching.js";
import { previewOf } from "./preview.js";
import { canForce, reworded } from "./refusals.js";

const MODES = [
  ["default", "As the plan says", "Each step follows its restart type."],
  ["failed_only", "Only what has not finished", "Scripts go on after what they committed."],
  ["repeat", "Repeat half-done scripts", "Rows that they committed may be doubled."],
];

export async function restartDialog(instance) {
  const { run, variables, given, log_level } = await api.get("/runs/detail", { instance });
  const secrets = variables.filter((each) => each.secret && given.includes(each.name));
  const [agents, before] = await Promise.all([agentsFor(run), api.get("/runs/steps", { instance, run: run.run })]);
  const first = run.status === "warning" ? "failed_only" : "default"; // all that such a run allows
  const modes = radios("mode", MODES, first);
  const force = checkbox("Restart all the same", { name: "force" }, "Look at the data first.");
  const [preview, launch] = [h(".stack.preview", { "aria-live": "polite" }, loading()), launcher("/runs/restart")];
  const body = [
    h(".fields", { role: "radiogroup", "aria-label": "What to run" }, modes),
    h(
      ".fields",
      agentField(agents),
      logLevelField(log_level),
      secrets.map((each) => variableField(each, "Secrets are never stored.")),
    ),
    preview,
    force,
  ];
  const title = `Restart ${instanceName(run)}`;
  const { form } = dialog({ title, body, submit: "Restart", wide: true, onSubmit });
  let latest;
  force.hidden = true;
  form.addEventListener("change", showPreview);
  form.querySelector("[data-variable]")?.focus();
  showPreview();

  function request() {
    const { mode, force } = form.elements;
    const options = { failed_only: mode.value === "failed_only", repeat: mode.value === "repeat" };
    return { ...commonOptions(form), ...options, instance, force: force.checked, variables: givenVariables(form) };
  }

  function planned(answer) {
    return previewOf(answer, before);
  }

  function refused(error) {
    force.hidden &&= !canForce(error);
    return problem(reworded(error));
  }

  async function showPreview() {
    const mine = (latest = api.post("/runs/restart/preview", request()).then(planned, refused));
    preview.ariaBusy = true; // what it shows stays, or the buttons would move under a click
    const content = await mine;
    if (mine === latest) fill(preview, content).ariaBusy = null;
  }

  async function onSubmit() {
    const mine = (latest = launch(request()).then(() => null, refused));
    const refusal = await mine;
    if (refusal && mine === latest) fill(preview, refusal).ariaBusy = null;
    return !refusal;
  }
}

/** A folder that was run by itself has no form, nor has a plan that is gone. Both can be restarted. */
async function agentsFor({ plan, context }) {
  const offer = await api.get("/plans/start-form", { plan }).catch(() => null);
  return offer?.contexts.find((each) => each.context === context)?.agents ?? [];
}
