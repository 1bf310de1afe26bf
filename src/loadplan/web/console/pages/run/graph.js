// The tab "Dependencies": a graph's steps from left to right. Only what is in sight is drawn.

import { fill, h, patch, svg } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { currentQuery, setQuery } from "../../lib/router.js";
import { select } from "../../ui/field.js";
import { empty } from "../../ui/states.js";
import { statusIcon, statusName, tone } from "../../ui/status.js";
import { arrange, linksOf, reach } from "./layout.js";
import { onViewport } from "./viewport.js";

const [MOST_WIDTH, NODE_HEIGHT, ROW, PAD] = [280, 22, 26, 14];
const [LEAST_GAP, MOST_GAP, SPARE, MOST_EDGES] = [44, 340, 1500, 1500];
const SCOPES = [["", "All steps"], ["trouble", "Failed and blocked"], ["related", "Related to the selected step"]];

export async function drawGraph(run, panel, signal) {
  const answer = await run.get("/runs/dependencies");
  const [query, edges] = [currentQuery(), answer.edges.map(([first, then]) => ({ first, then }))];
  const names = answer.graphs.map((id) => run.steps[id].name);
  const first = [query.graph, run.steps[run.focus?.parent]?.name].find((name) => names.includes(name)) ?? names[0];
  const graph = select(names, { value: first, "aria-label": "Graph", hidden: names.length < 2, onchange });
  const scope = select(SCOPES, { value: query.show ?? "", "aria-label": "Show", onchange });
  const [canvas, count] = [h(".canvas"), h("span.muted")];
  const picture = h(".picture", { tabindex: 0, role: "group", "aria-label": "Dependencies", onkeydown }, canvas);
  let all, layout, shownKey, related, nodeWidth, pitch;

  function onchange() {
    setQuery({ graph: names.length > 1 ? graph.value : null, show: scope.value });
    all = null;
    update();
    scrollTo(run.focus);
  }

  function update() {
    all ??= linksOf(run.children[run.ids.get(graph.value)] ?? [], edges);
    const id = run.selected?.id;
    related = all.has(id) ? new Set([...reach(all, id, "before"), ...reach(all, id, "after")]) : null;
    const isTroubled = (id) => ["error", "blocked"].includes(run.steps[id].status);
    const isShown = { trouble: isTroubled, related: (id) => !related || related.has(id) }[scope.value];
    const ids = [...all.keys()].filter((id) => run.steps[id].kind !== "exception" && (!isShown || isShown(id)));
    if (shownKey !== (shownKey = ids.join())) layout = arrange(linksOf(ids, edges));
    const letters = ids.reduce((most, id) => Math.max(most, run.steps[id].name.length), 8);
    nodeWidth = Math.min(34 + 7 * letters, MOST_WIDTH);
    count.textContent = `${plural(ids.length, "step")}. Select one to trace what it needs and what needs it.`;
    draw();
  }

  function at(id) {
    const { column, row } = layout.places.get(id);
    return { x: PAD + column * pitch, y: PAD + Math.round(row * ROW) };
  }

  function draw() {
    if (!layout.places.size) return patch(canvas, empty("No step is failed or blocked", "Choose “All steps”."));
    const room = (picture.clientWidth - 2 * PAD - layout.width * nodeWidth) / Math.max(layout.width - 1, 1);
    pitch = nodeWidth + Math.floor(Math.max(LEAST_GAP, Math.min(room, MOST_GAP)));
    const size = { width: (layout.width - 1) * pitch + nodeWidth + 2 * PAD, height: layout.height * ROW + 2 * PAD };
    const [midX, midY] = [picture.scrollLeft + innerWidth / 2, picture.scrollTop + innerHeight / 2];
    const isNear = ({ x, y }) => Math.abs(x - midX) < innerWidth && Math.abs(y - midY) < Math.max(SPARE, innerHeight);
    const near = new Set([...layout.places.keys()].filter((id) => isNear(at(id))));
    const lines = layout.edges.filter(({ first, then }) => near.has(first) + near.has(then) > 0);
    const nearFirst = lines.sort((a, b) => near.has(b.then) - near.has(a.then)).slice(0, MOST_EDGES);
    patch(canvas, svg("svg", { ...size, "aria-hidden": true }, nearFirst.map(edge)), [...near].map(node));
  }

  function edge({ first, then }) {
    const [from, to] = [at(first), at(then)];
    const [x, y, endY] = [from.x + nodeWidth, from.y + NODE_HEIGHT / 2, to.y + NODE_HEIGHT / 2];
    const [middle, isTraced] = [(x + to.x) / 2, related?.has(first) && related.has(then)];
    const blocks = run.steps[then].status === "blocked" && ["error", "blocked"].includes(run.steps[first].status);
    const look = [blocks && "blocks", related && (isTraced ? "traced" : "faint")];
    return svg("path", { class: look, d: `M${x} ${y}C${middle} ${y} ${middle} ${endY} ${to.x} ${endY}` });
  }

  function node(id) {
    const [{ name, status }, { x, y }] = [run.steps[id], at(id)];
    const attributes = {
      class: [tone(status), related && !related.has(id) && "faint"],
      style: { left: `${x}px`, top: `${y}px`, width: `${nodeWidth}px`, height: `${NODE_HEIGHT}px` },
      title: `${name}: ${statusName(status)}`,
      "aria-label": `${name}: ${statusName(status)}`,
      "aria-pressed": id === run.selected?.id,
      onclick: () => run.select(id === run.selected?.id ? null : run.steps[id]),
    };
    return h("button.node", { ...attributes, "data-key": id, tabindex: -1 }, statusIcon(status), h("span", name));
  }

  function scrollTo(step) {
    if (!layout.places.has(step?.id)) return;
    const { x, y } = at(step.id);
    picture.scrollTo(x + nodeWidth > picture.clientWidth ? x - LEAST_GAP : 0, y - picture.clientHeight / 2);
  }

  /** Left and right follow an edge; up and down stay in the column. */
  function onkeydown(event) {
    if (event.key === "Escape") return run.select(null);
    if (!event.key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    const [{ places }, id] = [layout, run.selected?.id];
    const here = places.get(id);
    const inColumn = (sign) => (each) =>
      places.get(each).column === here.column && sign * (places.get(each).row - here.row) > 0;
    const ways = here && {
      ArrowLeft: all.get(id).before.filter((each) => places.has(each)),
      ArrowRight: all.get(id).after.filter((each) => places.has(each)),
      ArrowUp: [...places.keys()].filter(inColumn(-1)),
      ArrowDown: [...places.keys()].filter(inColumn(1)),
    };
    const distance = (each) => Math.hypot(at(each).x - at(id).x, at(each).y - at(id).y);
    const [next] = here ? ways[event.key].sort((a, b) => distance(a) - distance(b)) : places.keys();
    if (next === undefined) return;
    picture.focus();
    run.select(run.steps[next]);
    scrollTo(run.selected);
  }

  fill(panel, h(".row.tools", graph, scope, count), picture);
  run.show(update, signal);
  onViewport(picture, signal, draw);
  scrollTo(run.focus);
}
