"""ODI's tools that start scenarios and load plans, or wait for them."""

from loadplan.model.values import canonical
from loadplan.model.variables import mentioned
from loadplan.odi.importing.passwords import is_secret, without_passwords
from loadplan.odi.importing.quoting import shell_word
from loadplan.odi.importing.rendering import Code, Document
from loadplan.odi.importing.sharing import variables_of
from loadplan.odi.importing.statements import HAS_PASSWORD
from loadplan.odi.importing.texts import PASTED, GapError, Texts, pasted
from loadplan.odi.manifest import LATEST, PARENT
from loadplan.odi.names import Names
from loadplan.odi.tools import Parameters, is_yes

_ONLY_FOR_ODI = ("ODI_USER", "ODI_PASS", "LOG_LEVEL", "AGENT_CODE", "AGENT_URL", "SESSION_NAME", "KEYWORDS", "POLLINT")
_SAME_CONTEXT = '${context:+--context "$context"}'


class Starts:
    def __init__(self, texts: Texts, file: str) -> None:
        self.texts, self.naming, self.file = texts, texts.naming, file
        self.calls: set[str] = set()  # keys of scenarios
        self.children: set[str] = set()  # of those that it does not wait for
        self.plans: set[str] = set()  # that it waits for
        self.parent: str | None = None  # the variable that names this session, if a task needs it
        self.stored: list[str] = []  # kept variables to which the scenario gives a value

    def scenario(self, parameters: Parameters) -> Document:
        context = self._context(parameters)
        values, mode = (
            self._values(parameters, "SCEN_NAME", "SCEN_VERSION", "SYNC_MODE"),
            parameters.get("SYNC_MODE", "1"),
        )
        if mode not in ("1", "2") or "SCEN_NAME" not in parameters:
            raise GapError("it names no scenario, or has an unknown SYNC_MODE. Write the task by hand.")
        if context and mode == "1":
            raise GapError("it starts a scenario in a context of its own. Make that a plan's step with 'context'.")
        called = self.naming.scenario(parameters["SCEN_NAME"], parameters.get("SCEN_VERSION", LATEST), self.file)
        (self.calls if mode == "1" else self.children).add(called.key)
        called.variables += [key for key in values if not called.imported and key not in called.variables]
        if mode == "1":
            return {"run": self.naming.of(called), "with": dict(self._given(*pair) for pair in values.items())}
        plan = self.naming.starter(called)
        return self._shell(f"loadplan odi start {self._as_parent()}", plan, context, values, self.stored)

    def plan(self, parameters: Parameters) -> Document:
        context, manifest = self._context(parameters), self.naming.manifest
        values = self._values(parameters, "LOAD_PLAN_NAME", "SYNC")
        if (name := parameters.get("LOAD_PLAN_NAME", "")) not in manifest.plans:
            raise GapError(f"it starts the load plan {name}, which was not imported. Import both together.")
        command = "loadplan run" if is_yes(parameters.get("SYNC")) else "loadplan run --detach"
        if is_yes(parameters.get("SYNC")) and not context:
            self.plans.add(name)
        stored = [each for each in self.stored if each not in variables_of(manifest.plans[name])]
        return self._shell(command, Names(manifest).plan(name), context, values, stored)

    def wait(self, parameters: Parameters) -> Document:
        parameters.pop("POLL_INT", None)
        usual = {"PARENT_SESS_NO": pasted("session_id"), "SESSION_NAME_FILTER": "%"}
        most = parameters.pop("MAX_CHILD_ERROR", "ALL").upper()
        if odd := next((key for key, value in parameters.items() if usual.get(key) != value), None):
            raise GapError(f"it waits for some sessions only, by {odd}. Make those a plan's parallel step.")
        if most != "ALL" and not (most.isdecimal() and most.strip("0")):
            raise GapError("what its MAX_CHILD_ERROR means is unknown. Write 'loadplan odi wait' with --fail-at.")
        return {"shell": Code(f"loadplan odi wait {self._as_parent()}" + f" --fail-at {most}" * (most != "ALL"))}

    def _as_parent(self) -> str:
        self.parent = self.naming.claim("own", PARENT)
        return f'--parent "${self.parent}"'

    def _context(self, parameters: Parameters) -> str | None:
        """ODI's code, unless it is the session's own."""
        code = parameters.pop("CONTEXT", None)
        if not code or {*self.naming.manifest.topology.contexts.values()} == {code}:
            return None
        if PASTED.search(code) and code != pasted(self.naming.claim("own", "odi_context")):
            raise GapError("a variable chooses where it starts something. Write a step for each case.")
        return None if PASTED.search(code) else code

    def _values(self, parameters: Parameters, *own: str) -> Parameters:
        """The startup values, by ODI's names. Of the other parameters only `own` are understood."""
        if unknown := [key for key in parameters if "." not in key and key not in (*own, *_ONLY_FOR_ODI)]:
            raise GapError(f"its parameter {unknown[0]} is unknown. Write the task by hand.")
        if any(PASTED.search(parameters.get(key, "")) for key in own):
            raise GapError("a variable chooses what it starts. Write a step for each case.")
        if parameters.keys() & {"AGENT_CODE", "AGENT_URL"}:
            self.texts.notes["What it starts runs on its own agent, not on the one that ODI named."] = None
        values = {key: value for key, value in parameters.items() if "." in key}
        for key, value in values.items():
            if is_secret(key) or self.naming.declare(key).secret or without_passwords(value) != value:
                raise GapError(HAS_PASSWORD)
            self._given(key, value)  # which refuses a secret, and a value of another type
        return values

    def _given(self, key: str, value: str) -> tuple[str, str | None]:
        name, text = self.naming.claim("variable", key), self.texts.filled(value)
        try:
            return name, text if mentioned(text) else canonical(text or None, self.naming.declare(key).type)
        except ValueError as error:
            raise GapError(f"{key}: {error}") from None

    def _shell(self, command: str, plan: str, context: str | None, values: Parameters, stored: list[str]) -> Document:
        """ODI would have stored this session's values by now, so they go along."""
        words = [f"{command} {shell_word(self.texts, plan)}"]
        if not context:
            words.append(_SAME_CONTEXT)
            names = [self.naming.claim("variable", each) for each in stored if each not in values]
            words += [f'${{{name}:+--var "{name}=${{{name}:-}}"}}' for name in names]
        elif Names(self.naming.manifest).context(context):
            words.append(f"--context {self.naming.claim('context', context)}")
        pairs = (f"{self.naming.claim('variable', key)}={value}" for key, value in values.items())
        words += [f"--var {shell_word(self.texts, pair)}" for pair in pairs]
        return {"starts": plan, "shell": Code(" \\\n  ".join(words))}
