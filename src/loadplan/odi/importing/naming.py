"""Gives ODI's objects names that suit a project. A name, once given, stays."""

import re
from collections.abc import Sequence
from keyword import kwlist

from loadplan.compiler.scopes import RESERVED
from loadplan.model.errors import InvalidError
from loadplan.odi.importing.inputs import escapes
from loadplan.odi.importing.passwords import is_secret
from loadplan.odi.manifest import LATEST, Kind, Manifest, Scenario, Variable

_LONGEST = 60  # characters, which may take four bytes each in a file's name
_SHARED: dict[Kind, Kind] = {"path": "variable", "own": "variable"}


def word(name: str) -> str:
    """Fit for a variable, in any shell."""
    plain = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")[:200]
    return plain if plain[:1].isalpha() else f"x{plain}"


def path(parts: Sequence[str], file: str) -> str:
    if outside := next(filter(escapes, parts), None):
        raise InvalidError(f"{file}: the name {outside!r} would lead out of the project. Rename it in ODI.")
    return "/".join(re.sub(r"[^\w-]+", "_", part)[:_LONGEST].strip("_-") or "x" for part in parts[-10:])


def starter_key(scenario: Scenario) -> str:
    return f"{scenario.key} as a child session"


class Unique:
    """Names for the steps of one file."""

    def __init__(self, *taken: str) -> None:
        self._repeats = dict.fromkeys(taken, 1)

    def __call__(self, wanted: str) -> str:
        name = base = " ".join("".join(each if each.isprintable() else " " for each in wanted).split())[:200] or "step"
        while name in self._repeats:
            self._repeats[base] += 1
            name = f"{base}#{self._repeats[base]}"
        self._repeats[name] = 1
        return name


class Naming:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self._taken = {
            (_SHARED.get(kind, kind), ours.lower()) for kind in manifest.names for ours in manifest.names[kind].values()
        }
        self._taken |= {("variable", name) for name in (*RESERVED, *kwlist, "agent", "way", "values", "path", "home")}

    def claim(self, kind: Kind, key: str, wanted: str | None = None) -> str:
        """Names differ in more than letter case, for the file systems that ignore it."""
        known = self.manifest.names.setdefault(kind, {})
        if key not in known:
            name, repeats = (wanted := wanted or word(key)), 1
            while (_SHARED.get(kind, kind), name.lower()) in self._taken:
                name = f"{wanted}_{(repeats := repeats + 1)}"
            known[key] = name
            self._taken.add((_SHARED.get(kind, kind), name.lower()))
        return known[key]

    def scenario(self, name: str, version: str, file: str, folders: Sequence[str] = ()) -> Scenario:
        """Its record, which is made if this is the first mention of it."""
        new = Scenario(name, version)
        ending = "" if version == LATEST else f"_{path([version], file)[:20]}"
        self.claim("scenario", new.key, path([*folders, name], file) + ending)
        return self.manifest.scenarios.setdefault(new.key, new)

    def declare(self, name: str) -> Variable:
        """A variable that is only named is text, until a scenario or a plan says more."""
        self.claim("variable", name)
        return self.manifest.variables.setdefault(name, Variable(secret=is_secret(name)))

    def starter(self, scenario: Scenario) -> str:
        """The plan by which others start it without waiting."""
        return self.claim("plan", starter_key(scenario), f"started/{self.of(scenario)}")

    def of(self, scenario: Scenario) -> str:
        return self.manifest.names["scenario"][scenario.key]
