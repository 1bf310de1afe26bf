// Stop, mark done, enable and disable. Each resolves to whether it was done.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { confirm, dialog } from "../../ui/dialog.js";
import { checkbox, radios } from "../../ui/field.js";
import { toast } from "../../ui/toast.js";
import { instanceName } from "../parts/links.js";
import { canForce } from "./refusals.js";

const STOPS = [
  ["normal", "Normal", "Starts nothing more, and lets open transactions and commands finish."],
  ["immediate", "Immediate", "Cancels statements, rolls back and ends processes."],
];

export function stopDialog(run) {
  const { instance, stop } = run;
  const choices = radios("how", STOPS, stop ? "immediate" : "normal");
  return dialog({
    title: `Stop ${instanceName(run)}`,
    body: [h(".stack", { role: "radiogroup", "aria-label": "How" }, choices), h("p", "It can be restarted later.")],
    submit: "Stop",
    danger: true,
    onSubmit: (form) => api.post("/runs/stop", { instance, immediate: form.elements.how.value === "immediate" }),
  }).closed;
}

export function markDone(instance, step) {
  const text = `Restarts of instance ${instance} will skip this step and all under it. This cannot be undone.`;
  const force = checkbox("Mark it all the same", { name: "force" }, "Look at the data first.");
  force.hidden = true;

  async function onSubmit({ elements }) {
    try {
      await api.post("/runs/mark-done", { instance, step, force: elements.force.checked });
    } catch (error) {
      force.hidden &&= !canForce(error);
      throw error;
    }
  }

  const body = [h("p", text), force];
  return confirm(`Mark ${step} done`, text, "Mark done", { body, onSubmit });
}

/** Of a whole plan, if `step` is null. */
export async function switchTo(enabled, plan, step = null) {
  const send = async () => {
    await api.post(enabled ? "/plans/enable" : "/plans/disable", { plan, step });
    toast(`${step ?? plan} is ${enabled ? "enabled" : "disabled"}.`);
    return true;
  };
  const effect = step ? `Later runs and restarts of ${plan} will skip it` : "No person or schedule can start it";
  const text = `${effect} until it is enabled again. A run under way goes on.`;
  return enabled ? send() : confirm(`Disable ${step ?? plan}`, text, "Disable", { onSubmit: send });
}
