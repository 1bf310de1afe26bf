// What needs a person, what is running, what comes next, and how each plan has fared.

import { api } from "../../lib/api.js";
import { fill, h, loadStyles, patch } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { every, watch } from "../../lib/live.js";
import { setQuery } from "../../lib/router.js";
import { searchBox } from "../../ui/field.js";
import { pageHead, section } from "../../ui/page.js";
import { badge } from "../../ui/status.js";
import { attention, running, upcoming } from "./cards.js";
import { planTable } from "./plans.js";

await loadStyles(import.meta.resolve("./home.css"));

// The agenda comes with the stream, since it may have to wait for large plans to be read.
const PENDING = { late: [], schedules: [], broken: [], isPending: true };

export default async function ({ root, query, signal }) {
  const read = () => api.get("/overview", {}, { signal });
  const state = { overview: await read(), agenda: PENDING };
  const [head, now, plans] = [h("div"), h(".now"), h("div")];
  const find = searchBox("Find a plan", { class: "push" });
  find.value = query.find ?? "";
  find.addEventListener("input", () => {
    setQuery({ find: find.value });
    draw();
  });

  function draw() {
    drawNow();
    patch(plans, planTable(state, find.value, refresh));
  }

  function drawNow() {
    const needs = attention(state);
    patch(head, pageHead(state.overview.project, { beside: verdict(state, needs.length) }));
    patch(
      now,
      needs.length > 0 && section("Needs attention", h(".cards", needs)),
      h(".pair", { "data-key": "pair" }, section("Running", running(state)), section("Next", upcoming(state))),
    );
  }

  const take = (name) => (value) => {
    state[name] = value;
    draw();
  };
  const refresh = () => read().then(take("overview"));
  draw();
  fill(root, head, now, section("Plans", plans, find));
  watch("/overview/events", {}, signal, { overview: take("overview"), agenda: take("agenda") });
  every(1, signal, () => void (state.overview.running.length && drawNow()));
  every(30, signal, draw);
}

function verdict({ overview, agenda: { late, isPending } }, needs) {
  const failed = overview.failed.length + overview.more_failed;
  return [
    failed > 0 && badge("error", `${failed} failed`),
    late.length > 0 && badge("warning", `${late.length} late`),
    overview.running.length > 0 && badge("running", `${plural(overview.running.length, "run")} under way`),
    needs === 0 && !isPending && badge("done", "Nothing needs attention"),
  ];
}
