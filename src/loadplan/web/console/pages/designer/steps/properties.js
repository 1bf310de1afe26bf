// The properties that steps share. Each is offered where it applies, and wherever it is written, so it can be removed.

import { label } from "../../../lib/format.js";
import { checkbox } from "../../../ui/field.js";
import { isLeaf as isLeafStep } from "../../parts/steps.js";
import { entriesOf, remove, set } from "../draft/document.js";
import { group, named, pair } from "../forms/form.js";

const COMMITS = [["", "Default"], ["true", "Once"], ["false", "Each statement"]];
const READERS = [["", "As the tables tell"], ["before", "Before it"], ["after", "After it"]];
const RESTARTS = {
  leaf: ["new_session", "failed_step", "failed_task"],
  ordered: ["from_failure", "all_children"],
  together: ["failed_children", "all_children"],
};

export function properties(form, node, project) {
  const { kind } = node;
  const [isLeaf, isTogether] = [isLeafStep(node), kind === "parallel" || kind === "graph"];
  const hasCopies = form.has("for_each");
  const variables = project.variableNames(form.draft);
  const handlers = entriesOf(form.draft.document.exceptions).map(([name]) => name);
  const own = RESTARTS[isLeaf ? "leaf" : isTogether ? "together" : "ordered"];
  const restarts = named([...new Set([...own, ...(hasCopies ? RESTARTS.together : [])])]);
  const usual = label(kind === "parallel" ? project.parallelRestart : own[0]);
  const inherited = (names) => [["", node.parent ? "Inherited" : "Default"], ...names];
  const offer = (applies, control, key, ...rest) => (applies || form.has(key)) && form[control](key, ...rest);
  const section = (title, keys, ...fields) => fields.some(Boolean) && group(title, keys.some(form.has), fields);

  return [
    form.flag("enabled", "Enabled", { normally: true }),
    pair(
      offer(kind === "parallel" || hasCopies, "text", "max_errors", "Failures allowed", { placeholder: "0, or all" }),
      offer(isTogether || hasCopies, "text", "max_parallel", "At once, at most", { placeholder: "No limit" }),
    ),
    group(
      "Failure and restart",
      true,
      pair(
        form.choice("restart", "Restart", [["", "Default"], ...restarts], { hint: `Default: ${usual}` }),
        form.text("timeout", "Timeout", { hint: "90s, 5m or 2h" }),
      ),
      pair(
        form.text(["retry", "attempts"], "Attempts", { placeholder: "1", inputmode: "numeric" }),
        form.text(["retry", "delay"], "Pause between attempts"),
      ),
      pair(
        form.choice("exception", "Exception", [["", "None"], ...handlers]),
        form.choice("on_error", "On error", named(["raise", "ignore"]), { normally: "raise" }),
      ),
      form.flag("only_if", "Only if clean", { on: "clean", hint: "Fails if an earlier failure was let through." }),
    ),
    section(
      "Variables",
      ["set", "refresh", "for_each"],
      form.values("set", "Set", variables, { hint: "For this step and those inside it." }),
      form.list("refresh", "Refresh", { suggest: variables, hint: "Variables whose query runs first" }),
      offer(node.parent, "values", "for_each", "For each", variables, { lists: true, hint: "A copy for each value" }),
    ),
    section(
      "Where it runs",
      ["connection", "context", "agent", "priority", "keywords", "version", "transaction"],
      pair(
        form.choice("connection", "Connection", inherited(project.connections)),
        form.choice("context", "Context", inherited(project.contexts)),
      ),
      pair(
        form.choice("agent", "Logical agent", inherited(project.agents)),
        form.text("priority", "Priority", { placeholder: "0" }),
      ),
      form.list("keywords", "Keywords"),
      pair(
        offer(isLeaf, "choice", "transaction", "Commits", COMMITS),
        offer(kind === "run" || kind === "plan", "text", "version", "Pinned version", { placeholder: "None" }),
      ),
    ),
    section(
      "Order in a graph",
      ["needs", "reads", "writes", "readers", "layer", "ignore_tables"],
      offer(node.parent?.kind === "graph", "list", "needs", "Needs", { hint: "Steps that must succeed first" }),
      offer(isLeaf, "list", "reads", "Reads", { hint: "Tables that its code does not show" }),
      offer(isLeaf, "list", "writes", "Writes"),
      node.parent?.kind === "graph" && isLeaf && emptyList(form, "needs", "Needs no other step"),
      node.parent?.kind === "graph" && isLeaf && emptyList(form, "writes", "Writes no table"),
      offer(isLeaf, "choice", "readers", "Readers of its tables run", READERS),
      offer(isLeaf, "text", "layer", "Layer"),
      offer(isTogether || kind === "serial", "list", "ignore_tables", "Ignore tables", { hint: "Such as a log" }),
    ),
  ];
}

/** An empty field means that nothing is stated, so `[]` takes a box of its own. */
function emptyList(form, key, label) {
  const onchange = ({ target }) => form.reshape((target.checked ? set : remove)(form.pathOf(key), []));
  const attributes = { checked: form.get(key)?.length === 0, disabled: form.disabled, onchange };
  return checkbox(label, attributes, "For code whose tables cannot be seen.");
}
