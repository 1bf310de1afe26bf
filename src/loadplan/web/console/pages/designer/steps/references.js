import { listOf, rename, set, valueAt } from "../draft/document.js";
import { nodesOf } from "./nodes.js";

/** The edits that rename one of a plan's "variables" or "exceptions", and the properties that name it. */
export function renameEverywhere(document, section, name, newName) {
  const edits = [rename([section, name], newName)];
  const asValue = (path) => valueAt(document, path) === name && edits.unshift(set(path, newName));
  const asKey = (path) =>
    valueAt(document, [...path, name]) !== undefined && edits.unshift(rename([...path, name], newName));
  for (const { path, value } of nodesOf(document)) {
    if (section === "exceptions") {
      asValue([...path, "exception"]);
      continue;
    }
    asValue([...path, "case"]);
    asKey([...path, "set"]);
    asKey([...path, "for_each"]);
    if (Array.isArray(value?.refresh)) value.refresh.forEach((_, index) => asValue([...path, "refresh", index]));
    else asValue([...path, "refresh"]);
  }
  if (section === "variables") listOf(document.schedules).forEach((_, at) => asKey(["schedules", at, "variables"]));
  return edits;
}
