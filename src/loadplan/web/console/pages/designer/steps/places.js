// Where a step may go. A place is { parent, index }: before that child of the node, or at its end.

import { listOf, startsWith } from "../draft/document.js";

export const isMovable = (node) => typeof node.path.at(-1) === "number";
export const pathOf = ({ parent, index }) => [...parent.list, index];

/** A case's list holds only its Whens. */
const size = (node) => (node.kind === "case" ? listOf(node.value.when) : node.children).length;

export const inside = (node, index) => node.list && { parent: node, index: index ?? size(node) };
export const before = (node) => isMovable(node) && { parent: node.parent, index: node.path.at(-1) };
export const after = (node) => isMovable(node) && { parent: node.parent, index: node.path.at(-1) + 1 };

/** `step` has a `kind`, and a `path` if it is in the tree already. */
function fits(step, place) {
  if (!place || (step.path && startsWith(place.parent.path, step.path))) return false;
  const holder = place.parent.kind;
  return (step.kind === "when") === (holder === "case") && (step.kind !== "selector" || holder === "graph");
}

export const firstFit = (step, ...places) => places.find((place) => fits(step, place));

/** Inside the node if it can hold the step, and otherwise after it or after the nearest node above it. */
export function near(node, step) {
  return node && (firstFit(step, inside(node), after(node)) ?? near(node.parent, step));
}

/** Where the keys move a node to. At the end of its list it leaves that, so it can walk to any place. */
export const MOVES = {
  up: (node) => firstFit(node, sibling(node, -1) && before(sibling(node, -1))) ?? outward(node, -1),
  down: (node) => firstFit(node, sibling(node, 1) && after(sibling(node, 1))) ?? outward(node, 1),
  out: (node) => outward(node, 1, true),
  in: (node) => firstFit(node, sibling(node, -1) && lastList(sibling(node, -1))),
};

const sibling = (node, step) => node.parent?.children[node.parent.children.indexOf(node) + step];
const lastList = (node) => inside((node.kind === "case" && node.children.at(-1)) || node);

/** From a branch, that is into the next branch, unless `leavesCase`. */
function outward(node, step, leavesCase) {
  const { parent } = node;
  if (!parent || node.kind === "when") return undefined;
  const isBranch = parent.parent?.kind === "case";
  const branch = isBranch && !leavesCase && sibling(parent, step);
  const beside = (step < 0 ? before : after)(isBranch ? parent.parent : parent);
  return firstFit(node, branch && inside(branch, step < 0 ? undefined : 0), beside);
}
