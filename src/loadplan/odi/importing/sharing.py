"""Which scenarios a plan runs, and where they would not share a kept variable as they do in ODI."""

from collections.abc import Collection

from loadplan.odi.importing.naming import Naming
from loadplan.odi.manifest import LATEST, Plan, Scenario


def run_by(naming: Naming, name: str, version: str | None, file: str) -> Scenario:
    """The scenario that a step or a schedule names."""
    return naming.scenario(name, naming.manifest.version_meant(name, version or LATEST), file)


def variables_of(plan: Plan) -> list[str]:
    rows = (*plan.variables, *plan.step_variables, *plan.steps)
    return list(dict.fromkeys(row["VarName"] for row in rows if "VarName" in row))


def kept_apart(naming: Naming, name: str) -> tuple[list[str], list[str]]:
    """The gaps and the notes of a plan."""
    manifest, gaps, notes = naming.manifest, [], []
    plan, scenarios = manifest.plans[name], _run_in(naming, name)
    kept, own = {v for v, declared in manifest.variables.items() if declared.keep}, {*variables_of(plan)}
    read, written = _read(scenarios) & kept, {v for each in scenarios for v in each.writes} & kept
    for variable in sorted(written & own):
        cause = f"{variable} is a variable of this plan, so what its scenarios give it is not stored"
        others = (other for other, each in manifest.plans.items() if variable not in variables_of(each))
        if reader := next((other for other in others if variable in _read(_run_in(naming, other))), None):
            gaps.append(f"{cause}, yet the plan {reader} reads it. Take it out of this plan's variables.")
        else:
            notes.append(f"{cause}.")
    called = _with_calls(naming, [manifest.scenarios[key] for each in scenarios for key in each.calls])
    notes += [
        f"{variable} is a variable of this plan, so a scenario that another runs does not see its stored value."
        for variable in sorted(_read(called) & kept & own)
    ]
    contexts = {step.get("ContextCode") for step in plan.steps} - {None}
    if contexts and {*manifest.topology.contexts.values()} != contexts:
        apart = read | written if manifest.topology.default_context in contexts else read & written
        gaps += [
            f"steps with a context of their own do not share the kept {variable} with others. Check which use it."
            for variable in sorted(apart - own)
        ]
    for each in scenarios:
        children = _with_calls(naming, [manifest.scenarios[key] for key in each.starts])
        gaps += [
            f"a child session of {each.name} stores {variable}, which this run reads only as it began. Refresh it here."
            for variable in sorted({v for child in children for v in child.writes} & read - own)
        ]
    return gaps + stored_twice(naming, scenarios, own), notes


def stored_twice(naming: Naming, scenarios: list[Scenario], own: Collection[str] = ()) -> list[str]:
    """Kept variables that a run of these scenarios stores, and so does a run that it starts, at any depth."""
    manifest, parent = naming.manifest, _with_calls(naming, scenarios)
    stored = {v for each in parent for v in each.writes if v not in own and naming.declare(v).keep}
    found: dict[str, str] = {}
    seen: set[str] = set()
    for each in (pending := list(parent) if stored else []):
        runs = [(key, _with_calls(naming, [manifest.scenarios[key]]), list[str]()) for key in each.starts]
        runs += [(name, _run_in(naming, name), variables_of(manifest.plans[name])) for name in each.plans]
        for key, children, apart in (run for run in runs if run[0] not in seen):
            seen.add(key)
            pending += children
            found |= {v: child.name for child in children for v in stored.intersection(child.writes) - {*apart}}
    return [
        f"this run and {child}, which it starts, both store the kept {variable}, so that start is refused. "
        "Give each a variable of its own, or remove 'keep' from it."
        for variable, child in sorted(found.items())
    ]


def _read(scenarios: list[Scenario]) -> set[str]:
    return {variable for each in scenarios for variable in each.reads}


def _run_in(naming: Naming, plan: str) -> list[Scenario]:
    steps = [step for step in naming.manifest.plans[plan].steps if "ScenName" in step and step.get("IndEnabled") != "0"]
    return _with_calls(naming, [run_by(naming, step["ScenName"], step.get("ScenVersion"), plan) for step in steps])


def _with_calls(naming: Naming, scenarios: list[Scenario]) -> list[Scenario]:
    found: dict[str, Scenario] = {}
    for named in (pending := list(scenarios)):
        each = run_by(naming, named.name, named.version, named.name) if named.version == LATEST else named
        if each.key not in found:
            found[each.key] = each
            pending += (naming.manifest.scenarios[key] for key in each.calls)
    return list(found.values())
