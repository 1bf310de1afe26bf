"""Finds secrets that are written out in a project's definitions. No message repeats one."""

import os
import re
from collections.abc import Mapping

from loadplan.model.errors import Place
from loadplan.model.project import PROJECT_FILE, ProjectFiles
from loadplan.model.secrets import Secrets
from loadplan.model.specs import ConnectionSpec, ContextSpec, ContextVariableSpec, PlanSpec, ProjectSpec
from loadplan.model.topology import ENV, split_password

_IN_A_URL = re.compile(r"://[^:/]*+:(?!\d++/[^@?\s]*+\?)(?:(\S*)@|\S*)")  # where it is not the port
_PASSWORDS = re.compile(
    r"(?:password|passwd|pwd|token|secret)\s*(?:=|%3D)\s*([^&;'\"\s]+)"  # among options
    r"|(?:password|secret\w{0,99}|token|_key|identified by)\s*+(?:=|to)?\s*+['\"]([^'\"]*)",  # in on_connect
    re.IGNORECASE,
)


def note_leaks(files: ProjectFiles, contents: Mapping[str, bytes] = {}) -> None:
    """`contents` are files by name, to search for the values that the project's secrets have in this environment."""
    project, known = files.spec, Secrets()

    def check(text: str | None, place: Place, what: str = "a password", name: str = "password") -> None:
        for variable in ENV.findall(text or ""):
            known.add(os.environ.get(variable))
        if ENV.sub("", text or ""):
            mend = f"Write ${{env.{name.upper()}}} in its place, and set that where the load runs."
            files.mistakes.add(place, f"{what} is written out here, and a version holds no secret. {mend}")

    def search(text: str | None, place: Place, name: str) -> None:
        for found in _IN_A_URL.findall(text or "") + _PASSWORDS.findall(text or ""):
            check("".join(found), place, name=name)
        if whole := ENV.fullmatch(text or ""):
            known.add(split_password(os.environ.get(whole[1], ""))[1])

    search(project.repository, project.place("repository"), "repository_password")
    settings = files.folder / PROJECT_FILE
    for number, line in enumerate(settings.read_text("utf-8-sig").splitlines() if settings.is_file() else (), 1):
        if comment := re.search(r"(?:^|\s)#(.*)", line):
            search(comment[1], Place(PROJECT_FILE, number), "password")
    places: list[ProjectSpec | ContextSpec] = [project, *project.contexts.values()]
    for place in places:
        for name, connection in place.connections.items():
            variable = re.sub(r"\W", "_", name) + "_password"
            if isinstance(connection, ConnectionSpec):
                search(connection.url, connection.place("url"), variable)
                check(connection.password, connection.place("password"), name=variable)
                for index, statement in enumerate(connection.on_connect):
                    search(statement, connection.place("on_connect", index), variable)
            else:
                search(connection, place.place("connections", name), variable)

    owners: list[ProjectSpec | PlanSpec] = [project, *map(files.plan, files.plan_files)]
    declared = [pair for owner in owners for pair in owner.variables.items()]
    defaults: list[tuple[str, str | None, Place]] = [
        (name, spec.default, spec.place("default")) for name, spec in declared
    ]
    for context in project.contexts.values():
        for name, given in context.variables.items():
            default = given.default if isinstance(given, ContextVariableSpec) else given
            defaults.append((name, default, context.place("variables", name)))
    secret = {name for name, spec in declared if spec.secret}
    for name, default, at in defaults:
        if name in secret:
            check(default, at, f"the default of the secret '{name}'", name)

    for name, content in contents.items():
        if known.holds_any(text := content.decode(errors="replace")):
            number = next((n for n, line in enumerate(text.split("\n"), 1) if known.holds_any(line)), 0)
            cause = "a password or a secret variable's value is written out here, and a version holds no secret."
            mend = (
                "Use a secret variable. If it is the same by chance, unset that environment variable for this command."
            )
            files.mistakes.add(Place(name, number), f"{cause} {mend}")
