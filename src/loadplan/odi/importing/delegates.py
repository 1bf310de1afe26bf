"""The Python scenario that stands in for one that ODI's agent still runs."""

import json
from pathlib import Path

from loadplan.odi.importing.naming import Naming
from loadplan.odi.importing.sharing import variables_of
from loadplan.odi.manifest import Manifest, Scenario

_SCRIPT = '''\
"""ODI's agent runs this scenario. 'loadplan odi delegate --undo' takes it back."""
# loadplan: {{restart: new_session}}

from loadplan.odi import agent


def main(
{parameters}):
    values = {{{values}}}
    way = agent.{way}
    agent.run_scenario(way, {name}, {version}, {context}, values, step=(instance_id, step_name))
'''


def is_delegated(folder: Path, manifest: Manifest, name: str) -> bool:
    return (file := f"scenarios/{name}.py") in manifest.files and (folder / file).exists()


def delegate_script(naming: Naming, scenario: Scenario) -> str:
    manifest, values = naming.manifest, {}
    plans = {manifest.names["plan"][name]: plan for name, plan in manifest.plans.items()}
    callers = {
        name: plan for name, plan in plans.items() if any(step.get("ScenName") == scenario.name for step in plan.steps)
    }
    # Of one that was not imported, only the plans that run it tell what it may need.
    needed = (
        scenario.reads
        if scenario.imported
        else [*scenario.variables, *(v for p in callers.values() for v in variables_of(p))]
    )
    for theirs in (name for name in dict.fromkeys(needed) if not naming.declare(name).secret):
        declared, ours = naming.declare(theirs), naming.claim("variable", theirs)
        values[theirs] = ours, ours
        if declared.keep and declared.default is not None:
            # ODI has a latest value of its own, which a mere default must not replace.
            giving = [name for name, plan in callers.items() if theirs in variables_of(plan)]
            unless = f"agent.unless_default({ours}, {_literal(declared.default)})"
            values[theirs] = ours, f"{ours} if plan_name in {_literal(giving)} else {unless}" if giving else unless
    settings = [naming.claim("own", name) for name in manifest.agent]
    context = naming.claim("own", "odi_context")
    parameters = ["instance_id", "step_name", "plan_name", context, *settings, *(ours for ours, _ in values.values())]
    return _SCRIPT.format(
        parameters="".join(f"    {name},\n" for name in parameters),
        values="".join(f"\n        {_literal(name)}: {code}," for name, (_, code) in values.items())
        + "\n    " * bool(values),
        way=f"{'Command' if len(settings) == 1 else 'Service'}({', '.join(settings)})",
        name=_literal(scenario.name),
        version=_literal(scenario.version),
        context=context,
    )


def _literal(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
