import { api } from "../../lib/api.js";
import { addressOf } from "./addresses.js";
import { ownVariables } from "./forms/variables.js";

const BUILT_IN = ["load_date", "load_timestamp", "context", "run_number"];

/** The names that a plan's forms offer. A mistake in loadplan.yaml leaves some out; the checks tell of it. */
export async function projectNames(signal) {
  const [designs, topology] = await Promise.all([
    api.get("/designs", {}, { signal }),
    api.get("/topology", {}, { signal }).catch(() => []),
  ]);
  const inAny = (names) => [...new Set(topology.flatMap(names))];
  return {
    plans: designs.plans.map(({ name }) => name),
    scenarios: designs.scenarios,
    parallelRestart: designs.parallel_restart,
    contexts: inAny(({ context }) => context ?? []),
    connections: inAny(({ connections }) => connections.map(({ name }) => name)),
    agents: [...new Set([...inAny(({ agents }) => Object.keys(agents)), "local"])],
    addressOf: (file) => addressOf(designs, file),
    variableNames: (draft) => [...new Set([...ownVariables(draft), ...designs.variables, ...BUILT_IN])],
  };
}
