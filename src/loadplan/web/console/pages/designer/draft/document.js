// A plan's document is maps, lists, text and null. A path is a list of keys. Edits are those of the server.

export const isMap = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
export const isTrue = (value) => /^(true|yes|on|1)$/i.test(value);

/** One value by itself is a list of one. */
export const listOf = (value) => (Array.isArray(value) ? value : typeof value === "string" ? [value] : []);
export const entriesOf = (value) => (isMap(value) ? Object.entries(value) : []);

export const startsWith = (path, start) => start.every((key, index) => path[index] === key);
export const samePath = (one, other) => one.length === other.length && startsWith(one, other);

function child(value, key) {
  if (typeof key === "number") return listOf(value)[key];
  return isMap(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

export const valueAt = (document, path) => path.reduce(child, document);

export const set = (path, value) => ({ op: "set", path, value });
export const insert = (path, value) => ({ op: "insert", path, value });
export const remove = (path) => ({ op: "remove", path });
export const move = (path, to) => ({ op: "move", path, to });
export const rename = (path, value) => ({ op: "rename", path, value });

/** Also removes the map or list that held it, if that is left empty and lies deeper than `floor`. */
export function unset(document, path, floor) {
  const outer = path.slice(0, -1);
  if (valueAt(document, path) === undefined) return [];
  const holder = valueAt(document, outer);
  const isLast = (isMap(holder) ? Object.keys(holder) : listOf(holder)).length === 1;
  return isLast && outer.length > floor ? unset(document, outer, floor) : [remove(path)];
}

/** Edits that first make a real list of any list of one that `edits` reach into. */
export function widened(document, edits) {
  const lists = edits.flatMap(({ path }) => path.map((key, at) => typeof key === "number" && path.slice(0, at)));
  const single = lists.find((path) => path && typeof valueAt(document, path) === "string");
  return single ? [set(single, [valueAt(document, single)]), ...edits] : edits;
}

/** Where the item at `path` is once it has moved to `to`. */
export function landing(path, to) {
  const depth = path.length - 1;
  const shifts = to.length > depth && startsWith(to, path.slice(0, -1)) && to[depth] > path[depth];
  return shifts ? to.with(depth, to[depth] - 1) : to;
}

/** A copy with the edit made, which shares all that the edit leaves alone. */
export function applied(document, { op, path, value, to }) {
  const last = path.at(-1);
  const inHolder = (change) => changed(document, path.slice(0, -1), change);
  const withEntries = (change) => inHolder((map) => Object.fromEntries(change(entriesOf(map))));
  if (op === "set") return changed(document, path, () => value);
  if (op === "insert") return inHolder((list) => listOf(list).toSpliced(last, 0, value));
  if (op === "rename") return withEntries((all) => all.map(([key, each]) => [key === last ? value : key, each]));
  if (op === "move") {
    return applied(applied(document, remove(path)), insert(landing(path, to), valueAt(document, path)));
  }
  if (typeof last === "number") return inHolder((list) => list.toSpliced(last, 1));
  return withEntries((all) => all.filter(([key]) => key !== last));
}

function changed(value, [key, ...rest], change) {
  if (key === undefined) return change(value);
  const inner = changed(child(value, key), rest, change);
  return typeof key === "number" ? value.with(key, inner) : { ...(isMap(value) && value), [key]: inner };
}
