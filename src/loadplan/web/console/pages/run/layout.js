// Arranges a graph in columns from left to right. An edge is { first, then }, by the ids of steps.

const SWEEPS = 4;
const MOST_TO_THIN = 3000; // thinning takes memory by the square of the nodes

/** Each id's neighbours, as { before, after }. */
export function linksOf(ids, edges) {
  const links = new Map(ids.map((id) => [id, { before: [], after: [] }]));
  for (const { first, then } of edges) {
    if (!links.has(first) || !links.has(then)) continue;
    links.get(then).before.push(first);
    links.get(first).after.push(then);
  }
  return links;
}

/** All that can be reached from `id` by going "before" or "after", and itself. */
export function reach(links, id, way) {
  const found = new Set([id]);
  for (const each of found) links.get(each)[way].forEach((next) => found.add(next));
  return found;
}

function inOrder(links) {
  const waiting = new Map([...links].map(([id, { before }]) => [id, before.length]));
  const order = [...links.keys()].filter((id) => !waiting.get(id));
  for (const id of order) {
    for (const next of links.get(id).after) if (!waiting.set(next, waiting.get(next) - 1).get(next)) order.push(next);
  }
  return order;
}

/** Without the edges that a longer way implies: they would cross columns, and add nothing. */
function thinned(links, order) {
  const ancestors = new Map();
  const bit = new Map(order.map((id, place) => [id, order.length > MOST_TO_THIN ? 0n : 1n << BigInt(place)]));
  return order.flatMap((then) => {
    const { before } = links.get(then);
    const implied = before.reduce((all, id) => all | ancestors.get(id), 0n);
    ancestors.set(then, before.reduce((all, id) => all | bit.get(id), implied));
    return before.filter((id) => !(implied & bit.get(id))).map((first) => ({ first, then }));
  });
}

/** Gives `places`, a { column, row } for each id, and the `edges` to draw. */
export function arrange(allLinks) {
  const order = inOrder(allLinks);
  const edges = thinned(allLinks, order);
  const [links, places, columns] = [linksOf(order, edges), new Map(), []];
  for (const id of order) {
    const column = links.get(id).before.reduce((most, each) => Math.max(most, places.get(each).column + 1), 0);
    places.set(id, { column, row: (columns[column] ??= []).push(id) - 1 });
  }
  const height = columns.reduce((most, ids) => Math.max(most, ids.length), 0);

  /** Moves each node level with its neighbours on one side, as far as its column has room. */
  function align(ids, way) {
    const rowsOf = (id) => links.get(id)[way].map((each) => places.get(each).row).sort((a, b) => a - b);
    const wishes = ids.map((id) => ({ place: places.get(id), row: median(rowsOf(id)) ?? places.get(id).row }));
    let free = 0;
    wishes.sort((a, b) => a.row - b.row).forEach(({ place, row }, index) => {
      place.row = Math.min(Math.max(row, free), height - (wishes.length - index));
      free = place.row + 1;
    });
  }

  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    columns.forEach((ids) => align(ids, "before"));
    columns.toReversed().forEach((ids) => align(ids, "after"));
  }
  return { places, edges, height, width: columns.length };
}

function median(sorted) {
  return sorted.length ? (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2 : null;
}
