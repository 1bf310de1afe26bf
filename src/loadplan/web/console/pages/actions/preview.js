// What a restart would do, and why.

import { h } from "../../lib/dom.js";
import { number, plural } from "../../lib/format.js";
import { notice } from "../../ui/states.js";
import { badge } from "../../ui/status.js";
import { named, table } from "../../ui/table.js";
import { isLeaf } from "../parts/steps.js";

const MOST_SHOWN = 200;
const FINISHED = ["done", "done_previously"];
const ACTIONS = {
  run: ["running", "Runs"],
  resume: ["running", "Resumes"],
  maybe: ["waiting", "May run"],
  fail: ["error", "Would fail"],
  skip: ["skipped", "Left out"],
};

/** `before` is the answer of /runs/steps for the run that is restarted. */
export function previewOf({ run, will_run, steps, notes }, before) {
  const order = new Map(will_run.map((name, place) => [name, place]));
  const place = (step) => order.get(step.name) ?? order.size;
  const listed = steps.filter((step) => isLeaf(step) || step.action === "fail").sort((a, b) => place(a) - place(b));
  const [active, skipped] = [false, true].map((isOut) => listed.filter((step) => (step.action === "skip") === isOut));
  const summary = h("summary", `${plural(skipped.length, "step")} will not run`);
  return [
    risks(active, before),
    notes.map((note) => notice("info", note)),
    h("h3", `Run ${run} ${active.length ? `will run ${plural(will_run.length, "step")}` : "has nothing left to run"}`),
    active.length > 0 && list(active, "Steps that will run"),
    skipped.length > 0 && h("details.more", summary, list(skipped, "Steps left out")),
  ];
}

/** Work that may be done twice, which is easily missed in a long list. */
function risks(planned, { columns, steps }) {
  const [name, status, code] = ["name", "status", "return_code"].map((each) => columns.indexOf(each));
  const again = new Set(planned.filter((step) => step.action !== "fail").map((step) => step.name));
  function warning(test, text) {
    const [first, ...others] = steps.filter((cells) => again.has(cells[name]) && test(cells));
    const more = others.length ? ` and ${plural(others.length, "other step")}` : "";
    return first && notice("warning", h("p", h("strong", first[name]), `${more} ${text}`));
  }
  return [
    warning((cells) => cells[code] === "UNKNOWN_OUTCOME", "may have taken effect already. Look at the data first."),
    warning((cells) => FINISHED.includes(cells[status]), "had finished, and will run again."),
  ];
}

function list(steps, label) {
  const columns = [
    { title: "Step", class: "wide", cell: (step) => named(step.name) },
    { title: "Action", cell: (step) => badge(...ACTIONS[step.action]) },
    { title: "Why", cell: (step) => h("span.muted", step.reason) },
  ];
  const more = steps.length > MOST_SHOWN && h("p.muted", `And ${number(steps.length - MOST_SHOWN)} more.`);
  return [table(columns, steps.slice(0, MOST_SHOWN), { label, stacked: true }), more];
}
