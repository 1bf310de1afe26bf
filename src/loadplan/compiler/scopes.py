"""Which variables the steps of a plan see in a context, and their defaults there."""

import os
from functools import cached_property

from msgspec.structs import replace

from loadplan.model.decoding import INTERNAL_FIELDS, Spec
from loadplan.model.environment_secrets import environment_secrets
from loadplan.model.errors import Place, unknown
from loadplan.model.project import ProjectFiles
from loadplan.model.specs import ContextSpec, ContextVariableSpec, PlanSpec, ProjectSpec, VariableSpec
from loadplan.model.topology import ENV, UnsetEnvError, expand_env, split_password
from loadplan.model.tree import Scope
from loadplan.model.values import canonical
from loadplan.model.variables import BUILT_IN, Variable, Variables

RESERVED = {*BUILT_IN, "session"}


def first_line(spec: Spec, key: str) -> Place:
    """Where the text under `key` starts: a block scalar's is on the line below its key."""
    node = spec.node(key)
    return spec.place(key).down(1 if node and node.style in ("|", ">") else 0)


class ScopeBuilder:
    def __init__(self, files: ProjectFiles) -> None:
        self.files, self.mistakes = files, files.mistakes
        self.flawed: set[str] = set()  # variables whose declaration has a mistake
        self._first_declared: dict[str, Variable] = {}

    def build(self, plans: tuple[PlanSpec, ...], context: str | None) -> Scope:
        """`plans` are a plan and those included down to here. An outer plan's declaration wins over an inner's."""
        variables = dict(BUILT_IN)
        owners: list[ProjectSpec | PlanSpec] = [self.files.spec, *reversed(plans)]
        for owner in owners:
            for name, spec in owner.variables.items():
                if name == "load_date" and spec.written().keys() - INTERNAL_FIELDS == {"independent"}:
                    variables[name] = replace(variables[name], independent=spec.independent)
                elif self._is_usable(name, owner):
                    variables[name] = self._declare(name, spec, variables.get(name))
        overrides = self.files.spec.contexts.get(context or "")
        for name, given in overrides.variables.items() if overrides else ():
            assert overrides
            place = overrides.place("variables", name)
            default = given.default if isinstance(given, ContextVariableSpec) else given
            if name in variables and name not in BUILT_IN:
                variables[name] = self._with_default(name, variables[name], default, place)
            elif not any(owner.lost("variables") for owner in owners) and name not in self._declared_anywhere:
                self.mistakes.add(place, unknown("variable", name, variables.keys() - BUILT_IN, "Declare it first."))
        self._check_secrecy(variables)
        return Scope(context, variables)

    def check_name(self, what: str, name: str, place: Place) -> bool:
        """Whether some context has this connection or agent, or the project this context."""
        known = self._known[what]
        if name not in known:
            self.mistakes.add_unknown(place, what, name, known, f"Add it under {what}s in loadplan.yaml.")
            self.mistakes.is_new(what, name)  # the scripts that use it need not say so again
        return name in known

    @cached_property
    def _known(self) -> dict[str, set[str]]:
        project = self.files.spec
        owners: list[ProjectSpec | ContextSpec] = [project, *project.contexts.values()]
        return {
            "connection": {name for owner in owners for name in owner.connections},
            "agent": {name for owner in owners for name in owner.agents},
            "context": set(project.contexts),
        }

    @cached_property
    def _declared_anywhere(self) -> set[str]:
        others = self.files.again()  # their mistakes are not this plan's
        return {name for plan in others.plan_files for name in others.plan(plan).variables}

    def _check_secrecy(self, variables: Variables) -> None:
        """A run has one startup value for each name, which any declaration that is not secret would store."""
        for name, variable in variables.items():
            first = self._first_declared.setdefault(name, variable)
            if first.secret != variable.secret and (place := (variable if first.secret else first).place):
                message = f"'{name}' is secret in another part of this run. Add 'secret: true' here too, or rename one."
                self.mistakes.add(place, message)

    def _is_usable(self, name: str, owner: PlanSpec | ProjectSpec) -> bool:
        if problem := name_problem(name):
            self.mistakes.add(owner.place("variables", name), problem)
        return not problem

    def _declare(self, name: str, spec: VariableSpec, hidden: Variable | None) -> Variable:
        if spec.flawed:
            self.flawed.add(name)
        variable = Variable(
            spec.type,
            description=spec.description,
            required=spec.required,
            nullable=spec.nullable,
            secret=spec.secret or bool(hidden and hidden.secret),
            refresh=spec.refresh,
            connection=spec.connection,
            place=first_line(spec, "refresh"),
            keep=spec.keep,
            home=spec.place().file if spec.keep else "",
            refresh_wins=spec.refresh_wins,
            hand_on=spec.hand_on,
            independent=spec.independent,
        )
        if variable.hand_on and variable.secret:
            self.mistakes.add(spec.place("hand_on"), f"'{name}' is secret, so no step records it. Remove 'hand_on'.")
        if variable.independent and variable.secret:
            message = f"'{name}' is secret, so no instance records it. Remove 'independent'."
            self.mistakes.add(spec.place("independent"), message)
        if variable.keep and variable.secret:
            self.mistakes.add(spec.place("keep"), f"'{name}' is secret, so it is stored nowhere. Remove 'keep'.")
        if spec.connection is not None:
            self.check_name("connection", spec.connection, spec.place("connection"))
        return self._with_default(name, variable, spec.default, spec.place("default"))

    def _with_default(self, name: str, variable: Variable, text: str | None, place: Place) -> Variable:
        if not variable.secret and self._takes_secret(text or ""):
            if variable.keep or variable.hand_on or variable.independent:
                message = f"the default of '{name}' holds a secret, and this variable is stored. Use another variable."
                self.mistakes.add(place, message)
            variable = replace(variable, secret=True)
        variable = replace(variable, written=text) if variable.secret else variable
        try:
            return replace(variable, default=canonical(text and expand_env(text), variable.type), unset_env=None)
        except UnsetEnvError as error:
            return replace(variable, default=None, unset_env=error.name)
        except ValueError as error:
            cause = f"it is not a {variable.type}." if variable.secret else error
            self.mistakes.add(place, f"the default of '{name}': {cause}")
            return variable

    def _takes_secret(self, default: str) -> bool:
        """Whether it reads an environment variable that is a secret of the project, or is a URL with a password."""
        return any(
            value in self._environment_secrets or split_password(value)[1]
            for value in (os.environ.get(name, "") for name in ENV.findall(default))
            if value
        )

    @cached_property
    def _environment_secrets(self) -> list[str]:
        return environment_secrets(self.files)


def name_problem(name: str) -> str | None:
    if name in RESERVED:
        return f"'{name}' is built in, so it cannot be declared or set. Choose another name."
    if not (name.isidentifier() and name.isascii()):
        return f"'{name}' cannot name a variable. Use letters, digits and '_', and start with a letter."
    return None
