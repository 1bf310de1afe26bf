"""ODI's names for plans, scenarios, contexts and variables, and ours. Letter case is forgiven, as ODI does."""

from pathlib import Path

from loadplan.odi.manifest import LATEST, Kind, Manifest, read_manifest, scenario_key


class Names:
    """A name that no import has recorded stands for itself, so that what was written by hand can be started too."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    @classmethod
    def of(cls, folder: Path) -> "Names":
        """`folder` holds the project's code: a checkout, or a stored version's files."""
        return cls(read_manifest(folder))

    def plan(self, name: str) -> str:
        return self._ours("plan", name) or name

    def scenario(self, name: str, version: str = LATEST) -> str:
        """A version that was not imported gives a name that the project does not have, never another version's."""
        known = {each.name for each in self.manifest.scenarios.values()}
        if not (meant := name if name in known else next((n for n in known if n.lower() == name.lower()), None)):
            return name
        key = scenario_key(meant, self.manifest.version_meant(meant, version))
        return self._ours("scenario", key) or key

    def context(self, code: str) -> str | None:
        """ODI's default context is the project itself."""
        if code.lower() == self.manifest.topology.default_context.lower():
            return None
        return self._ours("context", code) or code

    def variable(self, name: str) -> str:
        """PROJECT.NAME, or NAME alone if only one project has it."""
        name = name.removeprefix("#")
        known = self.manifest.names.get("variable", {})
        short = [ours for theirs, ours in known.items() if theirs.partition(".")[2].lower() == name.lower()]
        return self._ours("variable", name) or (short[0] if len(short) == 1 else name.replace(".", "_"))

    def odi_plan(self, name: str) -> str:
        return self._theirs("plan", name) or name

    def odi_scenario(self, name: str) -> tuple[str, str | None]:
        """Its name and version."""
        found = self.manifest.scenarios.get(self._theirs("scenario", name) or "")
        return (found.name, found.version) if found else (name, None)

    def odi_context(self, name: str | None) -> str:
        return self.manifest.topology.default_context if name is None else self._theirs("context", name) or name

    def _ours(self, kind: Kind, name: str) -> str | None:
        known = self.manifest.names.get(kind, {})
        return known.get(name) or next((ours for key, ours in known.items() if key.lower() == name.lower()), None)

    def _theirs(self, kind: Kind, name: str) -> str | None:
        return next((key for key, ours in self.manifest.names.get(kind, {}).items() if ours == name), None)
