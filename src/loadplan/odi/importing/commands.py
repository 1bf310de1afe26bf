"""Operating system commands and ODI's tools, as tasks."""

import re

from loadplan.model.values import canonical
from loadplan.model.variables import ROW, mentioned
from loadplan.odi.importing.passwords import is_secret, without_passwords
from loadplan.odi.importing.rendering import Code, Document
from loadplan.odi.importing.statements import HAS_PASSWORD
from loadplan.odi.importing.texts import PASTED, GapError, Side, Texts, pasted
from loadplan.odi.manifest import LATEST, Scenario
from loadplan.odi.names import Names
from loadplan.odi.tools import TOOLS, check_parameters, is_yes

_PARAMETER = re.compile(r'\s*(?:"-([\w.]+)=([^"]*)"|-([\w.]+)=(?:"([^"]*)"|(\S*)))')
_ONLY_FOR_ODI = ("ODI_USER", "ODI_PASS", "LOG_LEVEL", "AGENT_CODE", "AGENT_URL", "SESSION_NAME", "KEYWORDS", "POLLINT")
_WINDOWS = re.compile(r"(?i)^\W*(?:cmd|powershell)\b|\.(?:bat|cmd|exe|ps1)\b|\b[a-z]:\\")
_PARSES_AGAIN = re.compile(r"<<|`|\$\(|\b(?:eval|ssh|su|sqlplus|psql|mysql)\b|\s-[ce]\s")


class Commands:
    def __init__(self, texts: Texts, file: str) -> None:
        self.texts, self.file = texts, file
        self.calls: list[Scenario] = []

    def tool(self, text: str, side: Side) -> Document:
        name, parameters, body = self._parsed(text, side)
        if name == "OdiStartScen":
            return self._start_scenario(parameters)
        if name == "OdiStartLoadPlan":
            return {"shell": Code(self._start_plan(parameters))}
        if name == "OdiOSCommand":
            return self._os_tool(parameters, body)
        if name == "OdiMkDir" and parameters.keys() == {"DIR"}:
            return {"shell": Code(f"mkdir -p -- {self._word(parameters['DIR'])}")}
        if name not in TOOLS:
            raise GapError(f"the tool {name[:60]} has no counterpart. Write it as a shell or Python task.")
        if name == "OdiSendMail" and parameters.pop("PASS", ""):
            self.texts.notes["The mail server's password is read from ODI_MAIL_PASSWORD in the environment."] = None
        try:
            check_parameters(name, parameters := parameters | ({"MSGBODY": body} if body else {}), PASTED.search)
        except ValueError as error:
            raise GapError(f"{error} Write it as a shell or Python task.") from None
        words = [self._word(f"-{key}={value}") for key, value in parameters.items()]
        return {"shell": Code((" " if len(words) < 2 else " \\\n  ").join([f"loadplan odi tool {name}", *words]))}

    def os_command(self, text: str, side: Side) -> Document:
        return self._os_tool({}, self.texts.expand(text.strip(), side, is_sql=False))

    def _parsed(self, text: str, side: Side) -> tuple[str, dict[str, str], str]:
        text = self.texts.expand(text.replace("\r\n", "\n").strip(), side, is_sql=False)
        name, parameters = [*text.split(maxsplit=1), ""][0], {}
        at = len(name)
        while match := _PARAMETER.match(text, at):
            key, at = match[1] or match[3], match.end()
            parameters[key if "." in key else key.upper()] = match[2] or match[4] or match[5] or ""
        name, rest = re.sub(r"^Snps", "Odi", name), text[at:]
        if rest.strip() and (rest.partition("\n")[0].strip() or name not in ("OdiOSCommand", "OdiSendMail")):
            raise GapError(f"the parameters of {name[:60]} cannot be told apart. Write it by hand.")
        return name, {key: value for key, value in parameters.items() if value or "." in key}, rest.strip("\n")

    def _started(self, parameters: dict[str, str], *own: str) -> dict[str, str]:
        """The startup values, by our names. Of the other parameters only `own` are understood."""
        if unknown := [key for key in parameters if "." not in key and key not in (*own, *_ONLY_FOR_ODI)]:
            raise GapError(f"its parameter {unknown[0]} is unknown. Write the task by hand.")
        if any(PASTED.search(parameters.get(key, "")) for key in own):
            raise GapError("a variable chooses what it starts, or where. Write a step for each case.")
        if parameters.keys() & {"AGENT_CODE", "AGENT_URL"}:
            self.texts.notes["What it starts runs on its own agent, not on the one that ODI named."] = None
        values = {}
        for key in (key for key in parameters if "." in key):
            declared = self.texts.naming.manifest.variables.get(key)
            if (
                is_secret(key)
                or (declared and declared.secret)
                or without_passwords(parameters[key]) != parameters[key]
            ):
                raise GapError(HAS_PASSWORD)
            values[key] = parameters[key]
        return values

    def _start_scenario(self, parameters: dict[str, str]) -> Document:
        context = parameters.pop("CONTEXT", None)
        values, naming = self._started(parameters, "SCEN_NAME", "SCEN_VERSION", "SYNC_MODE"), self.texts.naming
        if parameters.get("SYNC_MODE", "1") != "1" or "SCEN_NAME" not in parameters:
            raise GapError("it starts a scenario without waiting for it. Make such scenarios a plan's parallel step.")
        is_own = not context or {*naming.manifest.topology.contexts.values()} == {context}
        if not is_own and context != pasted(naming.claim("own", "odi_context")):
            raise GapError("it starts a scenario in a context of its own. Make that a plan's step with 'context'.")
        called = naming.scenario(parameters["SCEN_NAME"], parameters.get("SCEN_VERSION", LATEST), self.file)
        self.calls.append(called)
        given = {}
        for key, value in values.items():
            declared, text = naming.declare(key), self.texts.filled(value)
            try:
                given[naming.claim("variable", key)] = (
                    text if mentioned(text) else canonical(text or None, declared.type)
                )
            except ValueError as error:
                raise GapError(f"{key}: {error}") from None
            called.variables += [key] * (not called.imported and key not in called.variables)
        return {"run": naming.of(called), "with": given}

    def _start_plan(self, parameters: dict[str, str]) -> str:
        values, names = (
            self._started(parameters, "LOAD_PLAN_NAME", "CONTEXT", "SYNC"),
            Names(self.texts.naming.manifest),
        )
        if (plan := parameters.get("LOAD_PLAN_NAME", "")) not in names.manifest.plans:
            raise GapError(f"it starts the load plan {plan}, which was not imported. Import both together.")
        words = ["loadplan run", self._word(names.plan(plan))]
        if "CONTEXT" not in parameters:
            words.append('${context:+--context "$context"}')
        elif context := names.context(parameters["CONTEXT"]):
            words += ["--context", self.texts.naming.claim("context", context)]
        words += [f"--var {self._word(f'{names.variable(key)}={value}')}" for key, value in values.items()]
        return " ".join(words + ["--detach"] * (not is_yes(parameters.get("SYNC"))))

    def _os_tool(self, parameters: dict[str, str], body: str) -> Document:
        command = parameters.pop("COMMAND", "") or body
        folder, out, errors = (parameters.pop(key, None) for key in ("WORKING_DIR", "OUT_FILE", "ERR_FILE"))
        arrow, waits = (
            ">>" if is_yes(parameters.pop("FILE_APPEND", "yes")) else ">",
            parameters.pop("SYNCHRONOUS", "yes"),
        )
        if unknown := [key for key in parameters if not key.startswith("CAPTURE_")] or ["SYNCHRONOUS"] * (
            not is_yes(waits)
        ):
            raise GapError(f"its parameter {unknown[0]} has no counterpart. Write it as a shell task.")
        if _WINDOWS.search(command) or not command.strip():
            raise GapError("it is empty, or a command for Windows. Write it as a shell task.")
        if without_passwords(command) != command:
            raise GapError(HAS_PASSWORD)
        lines = ["#!/bin/sh"]  # as ODI runs it: only the last command's exit code counts
        lines += [f"exec {arrow}{self._word(out)}"] if out else []
        lines += ["exec 2>&1" if errors == out else f"exec 2{arrow}{self._word(errors)}"] if errors else []
        lines += [f"cd {self._word(folder)} || exit"] if folder else []
        return {"shell": Code("\n".join([*lines, self._script(command.strip())]))}

    def _script(self, command: str) -> str:
        """Each value is one word, from the environment."""
        if PASTED.search(command) and _PARSES_AGAIN.search(command):
            raise GapError("it pastes a value into text that another program parses. Write it as a shell task.")
        quote = ""

        def piece(match: re.Match[str]) -> str:
            nonlocal quote
            if not match[1]:
                mark = match[0][-1] if quote == "'" or len(match[0]) == 1 else ""
                quote = "" if mark == quote else quote or mark
                return match[0]
            declared, value = self.texts.declared(match[1]), self._from_environment(match[1])
            is_command = not match.start() and not command[match.end() :].startswith("/")
            if not quote and (
                is_command
                or (declared and re.search(r"[\s*?|;<>]", declared.default or "") and declared.type == "text")
            ):
                raise GapError(f"it pastes {match[1]} as several words, or as the command. Write it as a shell task.")
            return value if quote == '"' else f'{quote}"{value}"{quote}'

        return re.sub(rf"{PASTED.pattern}|\\[\\'\"]|['\"]", piece, command)

    def _from_environment(self, name: str) -> str:
        name = self.texts.use(name)
        return f"${{row_{name.removeprefix(ROW).lower()}}}" if name.startswith(ROW) else f"${{{name}}}"

    def _word(self, text: str) -> str:
        if re.fullmatch(r"[\w./=@:,+-]+", text):
            return text
        quoted = re.sub(r'[\\"$`]', r"\\\g<0>", text)
        return f'"{PASTED.sub(lambda match: self._from_environment(match[1]), quoted)}"'
