// All about the selected step, as its instance froze it.

import { api } from "../../lib/api.js";
import { h, patch } from "../../lib/dom.js";
import { dateTime, duration, label } from "../../lib/format.js";
import { sleep } from "../../lib/live.js";
import { may } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { problem } from "../../ui/states.js";
import { badge } from "../../ui/status.js";
import { facts } from "../../ui/table.js";
import { markDone, switchTo } from "../actions/decisions.js";
import { failureNotice } from "../parts/failure.js";
import { link, sessionHref } from "../parts/links.js";
import { countFacts, took } from "../parts/runs.js";
import { kindIcon } from "../parts/steps.js";
import { queueTime, stepBadge, timesOf } from "./columns.js";

const CODE = ["sql", "shell", "python"];
const MOST_NEEDS = 100;
const REST_SECONDS = 0.15; // between reads, as when an arrow key is held down

export function inspector(run) {
  const onkeydown = (event) => event.key === "Escape" && close();
  const element = h("aside.inspector.card.stack", { "aria-label": "Step", tabindex: -1, onkeydown });
  let [known, knownKey, isReading] = [null, null, false];

  function close() {
    run.select(null);
    document.querySelector(".grid, .picture")?.focus();
  }

  /** What must change for the details to be worth reading again. */
  function keyOf({ id, status, attempts, session_id, reason }) {
    return [id, status, attempts, session_id, reason, run.summary.status].join();
  }

  async function read(step) {
    [isReading, knownKey] = [true, keyOf(step)];
    const session = step.session_status === "error" && step.session_id;
    const failed = session && api.get("/sessions/detail", { session }, { signal: run.signal });
    known = await Promise.all([run.get("/runs/step", { step: step.name }), failed]).then(
      ([detail, found]) => ({ ...detail, failedSession: found }),
      (error) => !run.signal.aborted && { id: step.id, error },
    );
    draw();
    await sleep(known.error ? 2 : REST_SECONDS);
    isReading = false;
    if (known.error) knownKey = null;
    if (!run.signal.aborted) draw();
  }

  function reread() {
    knownKey = null;
    draw();
  }

  function draw() {
    const step = run.selected;
    element.hidden = !step;
    if (!step) return;
    if (!isReading && keyOf(step) !== knownKey) read(step);
    const detail = known?.id === step.id && !known.error ? known : null;
    const shut = button("Close", close, { icon: "close", iconOnly: true, kind: "quiet" });
    patch(
      element,
      h("header", kindIcon(step), h("h2", step.name), shut),
      h(".stack", { "data-key": step.id }, state(run, step, detail, reread), detail && definition(run, detail)),
      known?.error && problem(known.error),
    );
  }

  run.show(draw);
  return element;
}

export function markButton(run, step) {
  const isOpen = step && ["error", "blocked", "not_run"].includes(step.status) && !step.in_handler;
  const isOffered = may("operator") && isOpen && run.isLatest && run.summary.end && !run.marks.has(step.name);
  const action = async () => (await markDone(run.summary.instance, step.name)) && run.refresh();
  return isOffered && button("Mark done…", action, { icon: "check" });
}

function state(run, step, detail, reread) {
  const [mark, reason, times] = [run.marks.get(step.name), detail?.reason ?? step.reason, timesOf(step)];
  const flip = (enabled) => switchTo(enabled, run.summary.plan, step.name).then(reread);
  const canSwitch = may("operator") && detail && !step.in_handler && step.parent !== null;
  return [
    h(
      ".row",
      stepBadge(run, step),
      h(".row.push", markButton(run, step), canSwitch && switchButton(detail.enabled, flip)),
    ),
    reason && h("p.muted", reason),
    step.error && failureNotice(null, step.error, detail?.failedSession),
    facts([
      ["Marked done", mark && `by ${mark.by}, ${dateTime(mark.at)}`],
      ["Later runs", detail && !detail.enabled && "It is disabled"],
      ["Start", dateTime(times.start)],
      ["End", dateTime(times.end)],
      ["Duration", took(times)],
      ["Queue time", duration(queueTime(step))],
      ["Attempts", step.attempts > 1 && step.attempts],
      ["Return code", step.return_code],
      ...countFacts(step),
      ["Statements committed", detail?.committed_statements || null],
      ["Agent", step.agent],
    ]),
  ];
}

function switchButton(enabled, flip) {
  return button(enabled ? "Disable…" : "Enable", () => flip(!enabled));
}

function definition(run, { kind, place, properties: { needs = {}, ...properties }, values, sessions }) {
  const part = (title, isThere, content) => isThere && h(".section", { "data-key": title }, h("h3", title), content);
  const code = CODE.map((name) => properties[name]).find(Boolean);
  const plain = Object.entries(properties).filter(([name]) => !CODE.includes(name));
  const [needed, set] = [Object.entries(needs).slice(0, MOST_NEEDS), Object.entries(values)];
  return [
    part("Sessions", sessions.length > 0, sessions.map(sessionLine)),
    part("Needs", needed.length > 0, needed.map(([name, why]) => need(run, name, why))),
    part("Values", set.length > 0, facts(set.map(([name, value]) => [name, value ?? "null"]))),
    part("Code", code, h("pre.lines", code)),
    part("Properties", true, facts([["Kind", kind], ["Source", place], ...plain.map(property)])),
  ];
}

function sessionLine(session) {
  const { session_id: id, run, attempt, status } = session;
  const which = h("span.muted", `run ${run}${attempt > 1 ? `, attempt ${attempt}` : ""}`);
  return h(".row", link(sessionHref(id), `Session ${id}`), which, badge(status), h("span.push.muted", took(session)));
}

function need(run, name, why) {
  const step = run.named(name);
  const onclick = () => run.select(run.named(name));
  const target = h("button.link", { type: "button", onclick }, step ? badge(step.status, name) : name);
  return h("div", { "data-key": name }, target, h("div", h("small", why)));
}

function property([name, value]) {
  return [label(name), name === "timeout" ? duration(value) : inWords(value)];
}

function inWords(value) {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (Array.isArray(value)) return value.join(", ");
  if (value?.constructor !== Object) return value;
  return Object.entries(value).map(([name, each]) => `${name}: ${each}`).join(", ");
}
