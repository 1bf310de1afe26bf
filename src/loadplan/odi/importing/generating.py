"""The files that follow from the manifest alone: plans, stand-ins for missing scenarios, and loadplan.yaml."""

from loadplan.model.project import PROJECT_FILE
from loadplan.odi.importing.delegates import delegate_script, is_delegated
from loadplan.odi.importing.naming import Naming, starter_key
from loadplan.odi.importing.plans import PlanTranslator
from loadplan.odi.importing.rendering import Document, render, stated
from loadplan.odi.importing.schedules import translate_schedules
from loadplan.odi.importing.settings import Settings
from loadplan.odi.importing.sharing import run_by, stored_twice
from loadplan.odi.importing.tasks import todo
from loadplan.odi.importing.topology import Sites
from loadplan.odi.importing.writing import PARKED, Writer
from loadplan.odi.manifest import Scenario, plan_title

_AS_IN_ODI = "As in ODI, a new run ignores an earlier failure, and runs may overlap unless they are limited."


def add_scenario(writer: Writer, name: str, document: Document) -> None:
    parked = PARKED if is_delegated(writer.folder, writer.manifest, name) else ""
    writer.add(f"scenarios/{name}.yaml{parked}", render(document))


def generate(naming: Naming, writer: Writer) -> None:
    manifest, sites = naming.manifest, Sites(naming.manifest.topology)
    manifest.notes = {}
    for name, plan in manifest.plans.items():
        translator, ours = PlanTranslator(naming, sites, name, plan), manifest.names["plan"][name]
        document, gaps = translator.translate(), naming.claim("scenario", f"gaps of {name}", f"todo/{ours}")
        if translator.gaps:
            document["steps"].insert(
                0, {"#": "Remove this step once you have done what it lists.", "name": "todo", "run": gaps}
            )
        tasks = [{"name": str(n)} | todo(f"in plans/{ours}.yaml, {gap}") for n, gap in enumerate(translator.gaps, 1)]
        writer.add(f"scenarios/{gaps}.yaml", render({"procedure": tasks}) if tasks else None)
        _add_plan(naming, writer, name, ours, document, list(translator.texts.notes))
    for key in (key for key in manifest.schedules if key not in manifest.plans):
        _add_schedules(naming, writer, key)
    for key in sorted({key for scenario in manifest.scenarios.values() for key in scenario.starts}):
        name = naming.starter(scenario := manifest.scenarios[key])
        _add_plan(
            naming, writer, starter_key(scenario), name, _alone(naming, scenario), stored_twice(naming, [scenario])
        )
    for scenario in list(manifest.scenarios.values()):
        if not scenario.imported:
            add_scenario(writer, naming.of(scenario), _stand_in(naming, scenario))
        if is_delegated(writer.folder, manifest, naming.of(scenario)):
            writer.add(f"scenarios/{naming.of(scenario)}.py", delegate_script(naming, scenario))
    add_settings(naming, writer)


def add_settings(naming: Naming, writer: Writer) -> None:
    settings = Settings(naming)
    writer.add_settings(settings.document())
    naming.manifest.notes[PROJECT_FILE] = list(settings.notes)


def _add_plan(naming: Naming, writer: Writer, key: str, name: str, plan: Document, notes: list[str]) -> None:
    schedules, doubts = translate_schedules(naming, naming.manifest.schedules.get(key, []))
    naming.manifest.notes[file := f"plans/{name}.yaml"] = notes + doubts
    heading = {"#": "\n".join([plan_title(key), _AS_IN_ODI, *notes, *doubts])}
    if not writer.was_deleted(file):  # it may have been renamed, and its schedules would then fire twice
        writer.add(file, render(heading | plan | stated(schedules=schedules or None)))


def _alone(naming: Naming, scenario: Scenario) -> Document:
    """A plan of one scenario, which can state how ODI treats overlaps and failures."""
    steps = [{"run": naming.of(run_by(naming, scenario.name, scenario.version, scenario.key))}]
    return {"concurrency": "allow", "unfinished": "ignore", "steps": steps}


def _add_schedules(naming: Naming, writer: Writer, key: str) -> None:
    """A scenario's go into a plan of their own."""
    manifest = naming.manifest
    if scenario := manifest.scenarios.get(key):
        if manifest.schedules[key]:
            name = naming.claim("plan", key, f"scheduled/{naming.of(scenario)}")
            _add_plan(naming, writer, key, name, _alone(naming, scenario), stored_twice(naming, [scenario]))
        elif name := manifest.names.get("plan", {}).pop(key, ""):
            writer.add(f"plans/{name}.yaml", None)
    elif manifest.schedules[key]:
        manifest.notes.setdefault("plans", []).append(f"The load plan {key} has schedules, but was not imported.")


def _stand_in(naming: Naming, scenario: Scenario) -> Document:
    """For one that is only named. If that is as the latest version, it may lead to one that was imported."""
    meant = run_by(naming, scenario.name, scenario.version, scenario.name)
    missing = (
        f"ODI's scenario {scenario}, is in no export so far. Import it, write it here, or 'loadplan odi delegate' it."
    )
    step = {"run": naming.of(meant)} if meant.imported else {"name": "missing"} | todo(missing)
    return {"#": f"ODI's scenario {scenario}.", "restart": "new_session", "package": [step]}
