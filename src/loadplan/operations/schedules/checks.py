"""Mistakes in schedules and `notify` that show only beside the rest of the project."""

import re
from collections.abc import Iterable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from loadplan.compiler.compiler import Compiler, Target
from loadplan.model.agents import LOCAL
from loadplan.model.errors import Mistakes, Place, unknown
from loadplan.model.project import ProjectFiles
from loadplan.model.schedules import Schedule
from loadplan.model.specs import PlanSpec, ProjectSpec, ScheduleSpec
from loadplan.model.topology import ENV, Topology, UnsetEnvError, expand_env
from loadplan.model.tree import Tree
from loadplan.operations.runs.launch import given_values
from loadplan.operations.schedules.alerting import recipients_of
from loadplan.operations.schedules.sending import NOT_A_URL, unusable
from loadplan.operations.schedules.timetable import spec_of, targets, usable_schedules
from loadplan.operations.workspace import Workspace
from loadplan.repository.agents import Agents


def note_schedule_mistakes(workspace: Workspace, files: ProjectFiles, only: Target | None = None) -> None:
    """Of one plan or scenario, or of all."""
    if only and only.folder:
        return
    mistakes, aside = files.mistakes, files.again()  # what compiling finds has been said already
    chosen = [only] if only else list(targets(files).values())
    survey = workspace.survey(servers=False)
    for target in chosen:
        specs = spec_of(files, target).schedules
        for schedule in usable_schedules(specs, mistakes):
            spec = specs[schedule.number - 1]
            if _names_exist(workspace, files, schedule, spec):
                compiler = Compiler(aside, target, survey)
                tree = compiler.tree(schedule.context, order_matters=False)
                if not compiler.unreadable:
                    _check_variables(spec, tree, mistakes)
    for name in files.scenarios.files.keys() & files.plan_files.keys() if not only else ():
        for spec in files.scenarios[name].header.schedules:
            mistakes.add(spec.place(), f"a plan is called '{name}' too, and would run instead. Rename one.")
    if any(spec.after for target in chosen for spec in spec_of(files, target).schedules):
        _check_cycles(aside, only, mistakes)
    _check_recipients([files.spec, *(files.plan(each.name) for each in chosen if each.kind == "plan")], mistakes)
    if files.spec.url and not re.fullmatch(r"https?://[^\s/]\S*|\$\{env\.\w+\}\S*", files.spec.url):
        mistakes.add(files.spec.place("url"), "url: write the console's address, such as https://loads.example.com.")


def note_written_urls(files: ProjectFiles) -> None:
    """For a version, which is stored: an alert URL is itself the credential."""
    owners: list[ProjectSpec | PlanSpec] = [files.spec, *map(files.plan, files.plan_files)]
    for owner in owners:
        for recipient in recipients_of(owner) or ():
            login = ENV.sub("", recipient.url).rpartition("@")[0]
            if not ENV.search(recipient.url) or re.search(r"://[^:/@]*:[^@]", login):
                mend = "Write ${env.ALERT_URL} in its place, and set that where the load runs."
                files.mistakes.add(
                    recipient.place, f"an alert's URL is written out here, and a version holds no secret. {mend}"
                )


def _names_exist(workspace: Workspace, files: ProjectFiles, schedule: Schedule, spec: ScheduleSpec) -> bool:
    mistakes, project = files.mistakes, files.spec
    if project.lost("contexts", "agents"):
        return False
    if schedule.context is not None and schedule.context not in project.contexts:
        mend = "Add it under contexts in loadplan.yaml."
        mistakes.add_unknown(spec.place("context"), "context", schedule.context, project.contexts, mend)
        return False
    # Without a context of its own it takes the scheduler's, which may be any.
    contexts = [schedule.context] if schedule.context else [None, *project.contexts]
    groups = [group for context in contexts for group in Topology(project, files.home, context).agents.items()]
    agents = {LOCAL, *(name for logical, members in groups for name in (logical, *members))}
    if (
        schedule.agent
        and schedule.agent not in agents
        and schedule.agent not in Agents(workspace.repository.store).all()
    ):
        mistakes.add_unknown(
            spec.place("agent"), "agent", schedule.agent, agents, "Add it under agents in loadplan.yaml."
        )
    other, plan = schedule.upstream(files.name)
    if plan and other == files.name and plan not in files.plan_files and plan not in files.scenarios.files:
        mistakes.add(spec.place("after"), unknown("plan", plan, [*files.plan_files, *files.scenarios.files]))
    return True


def _check_variables(spec: ScheduleSpec, tree: Tree, mistakes: Mistakes) -> None:
    variables = tree.variables()
    for name, text in spec.variables.items():
        place, found = spec.place("variables", name), mistakes.aside()
        if name == "load_date":
            mistakes.add(place, "load_date is the fire date, so a schedule cannot give it. Remove it.")
        elif name in variables and variables[name].secret and ENV.sub("", text or ""):
            mistakes.add(
                place, f"'{name}' is secret, and files are stored. Write ${{env.{name.upper()}}} in its place."
            )
        else:
            value = None
            with suppress(UnsetEnvError):  # it may be set where the scheduler runs
                value = text and expand_env(text)
            given_values({name: value}, tree, found)
        for mistake in found.found:
            mistakes.add(place, f"{name}: {mistake.message}")
    for name, variable in variables.items():
        lacks_value = variable.default is None and not variable.keep and not variable.unset_env
        if variable.required and lacks_value and name not in spec.variables:
            mistakes.add(spec.place(), f"variable '{name}' is required. Add 'variables: {{{name}: VALUE}}'.")


def _check_cycles(files: ProjectFiles, only: Target | None, mistakes: Mistakes) -> None:
    """In each context by itself, since an `after` follows only instances in its own."""
    links: list[tuple[str, str, str | None, Place]] = []
    for target in targets(files).values():
        specs = spec_of(files, target).schedules
        for schedule in usable_schedules(specs, files.mistakes):
            if schedule.timing.after and (upstream := schedule.upstream(files.name))[0] == files.name:
                links.append((target.name, upstream[1], schedule.context, specs[schedule.number - 1].place("after")))
    for context in {link[2] for link in links}:
        follows: dict[str, dict[str, Place]] = {}
        for plan, earlier, _, place in (link for link in links if link[2] in (None, context)):
            follows.setdefault(plan, {})[earlier] = place
        while cycle := _cycle(follows):
            place = follows[cycle[0]].pop(cycle[1])
            if not only or only.name in cycle:
                mistakes.add(place, f"these would start each other for ever: {' after '.join(cycle)}. Remove one.")


def _cycle(follows: dict[str, dict[str, Place]]) -> list[str]:
    try:
        TopologicalSorter(follows).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def _check_recipients(owners: Iterable[ProjectSpec | PlanSpec], mistakes: Mistakes) -> None:
    urls: dict[str, list[Place]] = {}
    for owner in owners:
        for each in owner.notify:
            if not isinstance(each, str) and not each.to and not each.flawed:
                mistakes.add(each.place(), "say where its alerts go, with 'to: ${env.ALERT_URL}'.")
            elif not isinstance(each, str) and (listed := each.node("when")) and listed.value == []:
                mistakes.add(each.place("when"), "'when' lists nothing, so nobody is told. Remove it to tell of all.")
        for recipient in recipients_of(owner) or ():
            if "${" in ENV.sub("", recipient.url):
                mistakes.add(recipient.place, "an environment variable is written ${env.NAME}.")
                continue
            with suppress(UnsetEnvError):  # it may be set where the scheduler runs
                urls.setdefault(expand_env(recipient.url), []).append(recipient.place)
    for place in (place for url in unusable(list(urls)) for place in urls[url]):
        mistakes.add(place, f"{NOT_A_URL}. Write one such as mailto://..., slack://... or json://HOST/PATH.")
