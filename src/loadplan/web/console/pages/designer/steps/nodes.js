// The tree of a plan as it is written: nothing is unfolded. Exception handlers follow root_step at the top level.

import { entriesOf, isMap, isTrue, listOf, startsWith, valueAt } from "../draft/document.js";

export const KINDS = {
  run: { name: "Run scenario", icon: "file" },
  sql: { name: "SQL", icon: "file" },
  shell: { name: "Shell", icon: "file" },
  python: { name: "Python", icon: "file" },
  wait: { name: "Wait", icon: "clock" },
  serial: { name: "Serial", icon: "serial" },
  parallel: { name: "Parallel", icon: "parallel" },
  graph: { name: "Graph", icon: "graph" },
  case: { name: "Case", icon: "case" },
  plan: { name: "Included plan", icon: "copy" },
  root: { name: "Root", icon: "serial" },
  when: { name: "When", icon: "branch" },
  else: { name: "Else", icon: "branch" },
  handler: { name: "Exception handler", icon: "bolt" },
  selector: { name: "Selector", icon: "file" },
  unknown: { name: "Not a step", icon: "info" },
};
const STEP_KEYS = Object.keys(KINDS).slice(0, 10);

export const OPERATORS = {
  equals: "equals",
  not_equals: "does not equal",
  less_than: "is less than",
  at_most: "is at most",
  greater_than: "is greater than",
  at_least: "is at least",
  in: "is one of",
  is_null: "is null",
};
export const operatorOf = (when) => Object.keys(OPERATORS).find((key) => isMap(when) && key in when);

// Where the children of each kind are listed, from its own path.
const LISTS = { root: ["steps"], when: ["steps"], case: ["when"], else: [], handler: [] };
for (const kind of ["serial", "parallel", "graph"]) LISTS[kind] = [kind];

const isDisabled = (value) => isMap(value) && value.enabled != null && !isTrue(value.enabled);
const trees = new WeakMap();

/**
 * All nodes in order. Each has `kind`, `name`, `value`, `path`, `parent`, `children` and `depth`, and `list`, the path
 * of its children, if it can have any. Names are given as a run gives them, so they tell nodes apart.
 */
export function nodesOf(document) {
  if (trees.has(document)) return trees.get(document);
  const [nodes, counts] = [[], new Map()];

  function visit(kind, value, path, parent) {
    const base = nameOf(kind, value, path);
    counts.set(base, (counts.get(base) ?? 0) + 1);
    const name = counts.get(base) > 1 ? `${base}#${counts.get(base)}` : base;
    const list = LISTS[kind] && [...path, ...LISTS[kind]];
    const node = { kind, name, value, path, parent, list, children: [], depth: parent ? parent.depth + 1 : 0 };
    node.isOff = isDisabled(value) || Boolean(parent?.isOff);
    nodes.push(node);
    parent?.children.push(node);
    const items = list ? listOf(valueAt(value, LISTS[kind])) : [];
    items.forEach((item, index) => visit(kindOf(item, kind), item, [...list, index], node));
    if (kind === "case" && "else" in value) visit("else", value.else, [...path, "else"], node);
  }

  visit("root", document, [], null);
  for (const [name, steps] of entriesOf(document.exceptions)) visit("handler", steps, ["exceptions", name], null);
  trees.set(document, nodes);
  return nodes;
}

function kindOf(item, parentKind) {
  if (!isMap(item)) return parentKind === "graph" && typeof item === "string" ? "selector" : "unknown";
  return parentKind === "case" ? "when" : (STEP_KEYS.find((key) => key in item) ?? "unknown");
}

function nameOf(kind, value, path) {
  if (kind === "root") return "root_step";
  if (kind === "handler") return path[1];
  return [value, value?.name, value?.run, value?.plan].find((each) => each && typeof each === "string") ?? kind;
}

/** The deepest node that holds a path. */
export function nodeAt(document, path) {
  const nodes = nodesOf(document);
  const holds = (node) => startsWith(path, node.path);
  let found = (path[0] === "exceptions" && nodes.find((node) => node.kind === "handler" && holds(node))) || nodes[0];
  for (let inner = found; inner; inner = found.children.find(holds)) found = inner;
  return found;
}

/** What a row says after the name. */
export function summary({ kind, name, value, parent }) {
  const firstLine = (text) => String(text ?? "").trimStart().split("\n", 1)[0].slice(0, 200);
  if (kind === "case") return `on ${value.case || "…"}`;
  if (kind === "wait") return `for ${firstLine(value.wait?.file ?? value.wait?.sql)}`;
  if (kind === "run" || kind === "plan") return name.startsWith(value[kind]) ? "" : firstLine(value[kind]);
  if (kind !== "when") return ["sql", "shell", "python"].includes(kind) ? firstLine(value[kind]) : "";
  const operator = operatorOf(value);
  if (operator === "is_null") return `${parent.value.case} ${isTrue(value.is_null) ? "is null" : "is not null"}`;
  return operator ? `${parent.value.case} ${OPERATORS[operator]} ${listOf(value[operator]).join(", ") || '""'}` : "";
}

/** The properties that are worth a glance. */
export function marks({ value }) {
  if (!isMap(value)) return [];
  return [
    isDisabled(value) && "disabled",
    value.for_each && `for each ${entriesOf(value.for_each).map(([name]) => name).join(", ")}`,
    value.restart && String(value.restart).replaceAll("_", " "),
    value.retry?.attempts && `${value.retry.attempts} attempts`,
    value.timeout && `timeout ${value.timeout}`,
    value.exception && `exception ${value.exception}`,
    value.on_error === "ignore" && "ignores errors",
    value.priority && `priority ${value.priority}`,
  ].filter(Boolean);
}
