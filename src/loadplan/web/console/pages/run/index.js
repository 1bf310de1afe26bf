// /instances/ID/runs/N. Without the run's number, the latest; with a plan's name for ID, its latest instance.

import { api } from "../../lib/api.js";
import { fill, h, loadStyles, patch } from "../../lib/dom.js";
import { go } from "../../lib/router.js";
import { tabs } from "../../ui/tabs.js";
import { runHref } from "../parts/links.js";
import { drawDetails, drawVariables } from "./details.js";
import { drawGraph } from "./graph.js";
import { header } from "./header.js";
import { inspector } from "./inspector.js";
import { Run } from "./model.js";
import { drawTimeline } from "./timeline.js";
import { drawTree } from "./tree.js";

await loadStyles(import.meta.resolve("./run.css"));

export default async function ({ root, parts, query, signal }) {
  const [, instance, number] = /^(.*?)(?:\/runs\/(\d+))?$/s.exec(parts.join("/"));
  if (!number || !/^\d+$/.test(instance)) {
    const { run } = await api.get("/runs/detail", { instance, run: number }, { signal });
    return go(runHref(run, query), { replace: true });
  }
  const run = new Run({ instance, run: number }, query, signal);
  await run.load();
  const tab = (id, label, draw) => ({ id, label, draw: (panel, signal) => draw(run, panel, signal) });
  const views = tabs(
    [
      tab("steps", "Steps", drawTree),
      tab("timeline", "Timeline", drawTimeline),
      run.steps.some((step) => step.kind === "graph") && tab("dependencies", "Dependencies", drawGraph),
      tab("variables", "Variables", drawVariables),
      tab("details", "Details", drawDetails),
    ],
    signal,
  );
  const head = h(".stack");
  run.show(() => patch(head, header(run, () => views.open("steps"))));
  root.classList.add("fills", "run");
  fill(root, head, h(".workbench", views.element, inspector(run)));
}
