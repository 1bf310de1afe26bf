"""Finds the secrets that a project takes from the environment, in any plan and context.

Every shell and Python step inherits them, whichever plan declares them.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from loadplan.model.documents import read_text
from loadplan.model.errors import Mistakes
from loadplan.model.project import ProjectFiles
from loadplan.model.specs import ConnectionSpec, ContextSpec, ContextVariableSpec, ProjectSpec, VariableSpec
from loadplan.model.topology import ENV, parse_connection


def environment_secrets(files: ProjectFiles) -> list[str]:
    return [*(os.environ[name] for name in _secret_names(files) if name in os.environ), *_passwords(files)]


def _secret_names(files: ProjectFiles) -> set[str]:
    """The environment variables in the defaults of secret variables."""
    project = files.spec
    names = set(_names_in(project.variables, project))
    overridden = {
        name for context in project.contexts.values() for name in ENV.findall(" ".join(_defaults(context).values()))
    }
    for plan, file in files.plan_files.items():
        text = read_text(files.folder / file, file, Mistakes()) or ""
        # Parsing every plan would slow down each run of a large project.
        if "secret" in text and any(name in os.environ for name in {*ENV.findall(text), *overridden} - names):
            names.update(_names_in(files.again().plan(plan).variables, project))  # its mistakes are not this run's
    return names


def _names_in(variables: Mapping[str, VariableSpec], project: ProjectSpec) -> Iterator[str]:
    for name, variable in variables.items():
        if variable.secret:
            for default in (variable.default, *(_defaults(each).get(name) for each in project.contexts.values())):
                yield from ENV.findall(default or "")


def _defaults(context: ContextSpec) -> dict[str, str]:
    return {
        name: (given.default if isinstance(given, ContextVariableSpec) else given) or ""
        for name, given in context.variables.items()
    }


def _passwords(files: ProjectFiles) -> Iterator[str]:
    owners: list[ProjectSpec | ContextSpec] = [files.spec, *files.spec.contexts.values()]
    for owner in owners:
        for name, given in owner.connections.items():
            spec = ConnectionSpec(url=given) if isinstance(given, str) else given
            written = " ".join([spec.url or "", spec.password or "", *spec.on_connect])
            with suppress(ValueError):  # a connection that cannot be made is reported by the plans that use it
                secrets = parse_connection(name, spec, files.home).secrets
                yield from (secret for secret in secrets if secret and secret not in written)
