// Making, renaming and deleting the files of plans and scenarios.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { go } from "../../lib/router.js";
import { dialog } from "../../ui/dialog.js";
import { checkbox, field, input, valuesOf } from "../../ui/field.js";
import { notice } from "../../ui/states.js";
import { toast } from "../../ui/toast.js";
import { libraryAddress, planAddress } from "./addresses.js";
import { isMap, isTrue, listOf, set } from "./draft/document.js";
import { forgetDraft, hasDraft } from "./draft/drafts.js";

function nameField(value, example) {
  const control = input({ name: "name", value, required: true, autocapitalize: "none", autofocus: true });
  return field("Name", control, `A slash puts it in a folder, as in ${example}.`);
}

/** A dialog whose `send(values, force)` may be refused. From then on it offers to force it, with that label. */
function forcible({ body, label, send, ...options }) {
  const force = checkbox(label, { name: "force" });
  force.hidden = true;

  async function onSubmit(form) {
    const values = valuesOf(form);
    try {
      return await send(values, Boolean(values.force));
    } catch (error) {
      force.hidden &&= !error.message.includes("force the change");
      throw error;
    }
  }

  const shown = dialog({ ...options, body, onSubmit });
  shown.form.querySelector(".body").append(force);
  // Escape would drop a script that is half written.
  shown.element.oncancel = () => !shown.form.querySelector("textarea")?.value;
  return shown.closed;
}

/** A copy that fired beside its original would load every row twice. */
async function copyOf(name) {
  const { text, document } = await api.get("/designs/plan", { name });
  const rest = (schedule, index) =>
    isMap(schedule) && isTrue(schedule.active ?? "true") ? set(["schedules", index, "active"], "false") : [];
  const edits = listOf(document?.schedules).flatMap(rest);
  if (!edits.length) return { text };
  const note = notice("info", "The copy's schedules are inactive, so that nothing is loaded twice.");
  return { text: (await api.post("/designs/plan/check", { name, text, edits })).text, note };
}

/** With `original`, as a copy of that plan. */
export async function newPlan(start = "", original = null) {
  const { text, note } = original ? await copyOf(original) : {};
  const made = await forcible({
    title: original ? `Duplicate ${original}` : "New plan",
    body: [nameField(start, "sales/nightly"), note],
    submit: "Create",
    label: "Create it with these mistakes",
    send: ({ name }, force) => api.post("/designs/plan", { name: name.trim(), text, force }),
  });
  if (made) go(planAddress(made.source.name));
}

/** Resolves to its name, if it was made. */
export async function newScenario(start = "") {
  const script = h("textarea.mono", { name: "text", rows: 12, required: true, spellcheck: "false" });
  const made = await forcible({
    title: "New SQL scenario",
    body: [nameField(start, "stage/orders"), field("SQL", script, "It runs as one transaction. Variables: ${name}")],
    submit: "Create",
    label: "Create it with these mistakes",
    wide: true,
    send: ({ name, text }, force) =>
      api.post("/designs/scenario", { name: name.trim(), text: text.replace(/\n?$/, "\n"), force }),
  });
  return made?.source.name;
}

async function usageOf(name) {
  const [{ stamp }, usage] = await Promise.all(
    ["/designs/plan", "/designs/plan/usage"].map((route) => api.get(route, { name })),
  );
  const references = usage.references.map(({ plan, how, file, line }) =>
    h("li", h("a", { href: planAddress(plan) }, plan), ` ${how} `, h("code.muted", `${file}:${line}`)),
  );
  const instances = (ids, state) => ids.map((id) => h("li", `Instance ${id} is ${state}.`));
  const needs = [...references, ...instances(usage.live, "running"), ...instances(usage.unfinished, "unfinished")];
  const shown = needs.length ? notice("warning", h("ul.plain", needs)) : h("p.muted", "No other plan refers to it.");
  return { stamp, shown, history: plural(usage.instances, "instance") };
}

async function renamePlan(name) {
  if (hasDraft("plan", name)) return toast(`Save or discard your changes to ${name} first.`, "warning");
  const { stamp, shown, history } = await usageOf(name);
  const renamed = await forcible({
    title: `Rename or move ${name}`,
    body: [nameField(name, "sales/nightly"), h("p", `Its history (${history}) and its switches go with it.`), shown],
    submit: "Rename",
    label: "Rename it all the same",
    send: (values, force) => api.post("/designs/plan/rename", { name, new_name: values.name.trim(), stamp, force }),
  });
  if (renamed) go(planAddress(renamed.name), { replace: true });
}

async function deleteFile(kind, name, stamp, body) {
  const send = (_, force) => api.delete(`/designs/${kind}`, { name, stamp, force });
  const label = "Delete it all the same";
  const deleted = await forcible({ title: `Delete ${name}?`, body, submit: "Delete", danger: true, label, send });
  if (!deleted) return;
  forgetDraft(kind, name);
  toast(`Deleted ${deleted.source.file}.`);
  go(libraryAddress(kind), { replace: true });
}

async function deletePlan(name) {
  const { stamp, shown, history } = await usageOf(name);
  await deleteFile("plan", name, stamp, [h("p", `Its file is deleted. Its history (${history}) stays.`), shown]);
}

export async function deleteScenario(name) {
  const { stamp, file } = await api.get("/designs/scenario", { name });
  await deleteFile("scenario", name, stamp, h("p", `${file} is deleted, unless a plan needs it.`));
}

export const planItems = (name) => [
  { label: "Rename or move…", action: () => renamePlan(name) },
  { label: "Duplicate…", action: () => newPlan(`${name}_copy`, name) },
  { label: "Delete…", danger: true, action: () => deletePlan(name) },
];
