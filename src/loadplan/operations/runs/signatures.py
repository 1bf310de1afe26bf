"""A step's signature: a digest of the work that it does, which means the same in any folder and repository.

It is a part of the session's token, so each receipt says which work has committed.
"""

import re
from collections.abc import Iterator, Mapping
from hashlib import sha256

from loadplan.model.tree import Step, Tree
from loadplan.scenarios.program import Program
from loadplan.sql.placeholders import Hole, Quoted, Template


def code_digest(step: Step, text: str) -> str:
    """Blind to layout and to comments on lines of their own, such as a header."""
    if step.kind == "python":  # the text is that of a whole module
        text = step.code or ""
    code = re.sub(r"(?m)^[ \t]*(?:--[ \t]|#).*", "", text)
    return sha256(" ".join(code.split()).rstrip("; ").encode()).hexdigest()


def short_digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:12]


class Signer:
    """A signature is "CODE", or "CODE.VALUES" if variables choose the step's partition or name its tables."""

    def __init__(self, project: str, tree: Tree) -> None:
        self._project, self._tree = project, tree
        self.of_sessions: dict[str, str] = {}  # by step

    def sign_session(self, step: Step, program: Program, values: Mapping[str, str | None]) -> str:
        self.of_sessions[step.name] = self.signature(step, program, code_digest(step, program.text), values)
        return self.of_sessions[step.name]

    def signature(self, step: Step, program: Program, code: str, values: Mapping[str, str | None]) -> str:
        """Without the values if one of them is not known."""
        parts, variables = list(program.walk()), self._tree.scopes[step.scope].variables
        # The same command, such as ./load.sh, does other work in another project.
        project = self._project if any(part.language in ("shell", "python") for part in parts) else None
        schemas = sorted({each for part in parts for each in part.schemas.items()})
        signature = short_digest(code, project, schemas)
        names = {name for name, variable in variables.items() if variable.independent}
        statements = (each for part in parts if part.script and part.uses for each in part.script.statements)
        names.update(name for statement in statements for name in _identifiers(statement.template))
        names = {name for name in names if name in variables and not variables[name].secret}
        if names and names <= values.keys():
            return f"{signature}.{short_digest(*((name, values[name]) for name in sorted(names)))}"
        return signature


class Signatures:
    """A set in which a signature without values stands for all with its code."""

    def __init__(self) -> None:
        self._values: dict[str, set[str]] = {}

    def add(self, signature: str) -> None:
        code, _, values = signature.partition(".")
        self._values.setdefault(code, set()).add(values)

    def __contains__(self, signature: str) -> bool:
        code, _, values = signature.partition(".")
        return code in self._values and (not values or not self._values[code].isdisjoint(("", values)))


def _identifiers(template: Template) -> Iterator[str]:
    for part in template:
        if isinstance(part, Quoted):
            yield from _identifiers(part.parts)
        elif isinstance(part, Hole) and part.place in ("name", "quoted"):
            yield part.name
