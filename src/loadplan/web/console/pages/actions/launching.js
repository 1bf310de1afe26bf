// What starting and restarting share.

import { api } from "../../lib/api.js";
import { go } from "../../lib/router.js";
import { field, input, select } from "../../ui/field.js";
import { toast } from "../../ui/toast.js";
import { runHref } from "../parts/links.js";

const LOG_LEVELS = [1, 2, 3, 4, 5];

export const agentField = (agents) => field("Agent", select([["", "As the plan says"], ...agents], { name: "agent" }));
export const logLevelField = (value) => field("Log level", select(LOG_LEVELS, { name: "log_level", value }));

export const commonOptions = ({ elements }) => ({
  agent: elements.agent.value || null,
  log_level: Number(elements.log_level.value),
});

const CONTROLS = {
  text: {},
  number: { inputmode: "decimal" },
  date: { type: "date", max: "9999-12-31" },
  timestamp: { type: "datetime-local", step: 1, max: "9999-12-31T23:59:59" },
};

/** It starts empty, since a value that is given would keep a refresh from running. */
export function variableField(variable, hint, required = false) {
  const attributes = { "data-variable": variable.name, required };
  let control;
  if (variable.secret) control = input({ ...attributes, type: "password", autocomplete: "new-password" });
  else if (variable.type === "boolean") control = select([["", "Not given"], "true", "false"], attributes);
  else control = input({ ...attributes, ...CONTROLS[variable.type] });
  return field(variable.name, control, hint);
}

export function givenVariables(form) {
  const given = [...form.querySelectorAll("[data-variable]")].filter((control) => control.value !== "");
  return Object.fromEntries(given.map((control) => [control.dataset.variable, control.value]));
}

/** One for each dialog. All its tries share a key, so one that is repeated after a lost answer starts nothing. */
export function launcher(path) {
  const headers = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  return async (values) => {
    const started = await api.post(path, values, { headers });
    started.notices.forEach((text) => toast(text, "info"));
    go(runHref(started));
  };
}
