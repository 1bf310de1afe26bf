// What a restart would do, and why.

import { h } from "../../lib/dom.js";
import { number, plural } from "../../lib/format.js";
import { notice } from "../../ui/states.js";
import { badge } from "../../ui/status.js";
import { table } from "../../ui/table.js";
import { isLeaf } from "../parts/steps.js";

const MOST_SHOWN = 200;
const ACTIONS = {
  run: ["running", "Runs"],
  resume: ["running", "Resumes"],
  maybe: ["waiting", "May run"],
  fail: ["error", "Would fail"],
  skip: ["skipped", "Left out"],
};

export function previewOf({ run, will_run, steps, notes }) {
  const order = new Map(will_run.map((name, place) => [name, place]));
  const place = (step) => order.get(step.name) ?? order.size;
  const listed = steps.filter((step) => isLeaf(step) || step.action === "fail").sort((a, b) => place(a) - place(b));
  const [active, skipped] = [false, true].map((isOut) => listed.filter((step) => (step.action === "skip") === isOut));
  const summary = h("summary", `${plural(skipped.length, "step")} will not run`);
  return [
    notes.map((note) => notice("info", note)),
    h("h3", `Run ${run} will run ${plural(will_run.length, "step")}`),
    active.length > 0 && list(active, "Steps that will run"),
    skipped.length > 0 && h("details.more", summary, list(skipped, "Steps left out")),
  ];
}

function list(steps, label) {
  const columns = [
    { title: "Step", cell: (step) => step.name },
    { title: "Action", cell: (step) => badge(...ACTIONS[step.action]) },
    { title: "Why", cell: (step) => h("span.muted", step.reason) },
  ];
  const more = steps.length > MOST_SHOWN && h("p.muted", `And ${number(steps.length - MOST_SHOWN)} more.`);
  return [table(columns, steps.slice(0, MOST_SHOWN), { label }), more];
}
