"""Operating system commands and ODI's tools, as tasks."""

import re

from loadplan.odi.importing.passwords import without_passwords
from loadplan.odi.importing.quoting import from_shell, shell_word
from loadplan.odi.importing.rendering import Code, Document
from loadplan.odi.importing.starts import Starts
from loadplan.odi.importing.statements import HAS_PASSWORD
from loadplan.odi.importing.texts import PASTED, GapError, Side, Texts
from loadplan.odi.tools import TOOLS, check_parameters, is_yes

_PARAMETER = re.compile(r'\s*(?:"-([\w.]+)=([^"]*)"|-([\w.]+)=(?:"([^"]*)"|(\S*)))')
_WINDOWS = re.compile(r"(?i)^\W*(?:cmd|powershell)\b|\.(?:bat|cmd|exe|ps1)\b|\b[a-z]:\\")
_PARSES_AGAIN = re.compile(r"<<|`|\$\(|\b(?:eval|ssh|su|sqlplus|psql|mysql)\b|\s-[ce]\s")


class Commands:
    def __init__(self, texts: Texts, file: str) -> None:
        self.texts, self.starts = texts, Starts(texts, file)

    def tool(self, text: str, side: Side) -> Document:
        name, parameters, body = self._parsed(text, side)
        if name == "OdiStartScen":
            return self.starts.scenario(parameters)
        if name == "OdiStartLoadPlan":
            return self.starts.plan(parameters)
        if name == "OdiWaitForChildSession":
            return self.starts.wait(parameters)
        if name == "OdiOSCommand":
            return self._os_tool(parameters, body)
        if name == "OdiMkDir" and parameters.keys() == {"DIR"}:
            return {"shell": Code(f"mkdir -p -- {shell_word(self.texts, parameters['DIR'])}")}
        if name not in TOOLS:
            raise GapError(f"the tool {name[:60]} has no counterpart. Write it as a shell or Python task.")
        if name == "OdiSendMail" and parameters.pop("PASS", ""):
            self.texts.notes["The mail server's password is read from ODI_MAIL_PASSWORD in the environment."] = None
        try:
            check_parameters(name, parameters := parameters | ({"MSGBODY": body} if body else {}), PASTED.search)
        except ValueError as error:
            raise GapError(f"{error} Write it as a shell or Python task.") from None
        words = [shell_word(self.texts, f"-{key}={value}") for key, value in parameters.items()]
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
        lines += [f"exec {arrow}{shell_word(self.texts, out)}"] if out else []
        lines += ["exec 2>&1" if errors == out else f"exec 2{arrow}{shell_word(self.texts, errors)}"] if errors else []
        lines += [f"cd {shell_word(self.texts, folder)} || exit"] if folder else []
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
            declared, value = self.texts.declared(match[1]), from_shell(self.texts, match[1])
            is_command = not match.start() and not command[match.end() :].startswith("/")
            if not quote and (
                is_command
                or (declared and re.search(r"[\s*?|;<>]", declared.default or "") and declared.type == "text")
            ):
                raise GapError(f"it pastes {match[1]} as several words, or as the command. Write it as a shell task.")
            return value if quote == '"' else f'{quote}"{value}"{quote}'

        return re.sub(rf"{PASTED.pattern}|\\[\\'\"]|['\"]", piece, command)
