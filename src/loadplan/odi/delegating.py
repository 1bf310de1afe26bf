"""Hands scenarios to ODI's own agent, and takes them back."""

import re
from collections.abc import Sequence
from pathlib import Path

from loadplan.model.errors import InvalidError, RefusedError, unknown
from loadplan.odi.importing.delegates import delegate_script, is_delegated
from loadplan.odi.importing.generating import add_settings
from loadplan.odi.importing.importer import changing
from loadplan.odi.importing.passwords import without_passwords
from loadplan.odi.importing.writing import BY_HAND, PARKED
from loadplan.odi.manifest import Manifest, Scenario
from loadplan.odi.readiness import imported_manifest, readiness


def way_to_odi(startscen: str | None, url: str | None, repository: str | None, user: str | None) -> dict[str, str]:
    """As variables of the project, so that a context can name another agent. Empty if none is given."""
    if (startscen and (url or repository or user)) or (
        (url or repository or user) and not (url and repository and user)
    ):
        raise InvalidError("give either --startscen, or all of --url, --work-repository and --user.")
    if without_passwords(given := startscen or url or "") != given:
        raise InvalidError("that would write a password into the project. The web service's is read from ODI_PASSWORD.")
    if not (url and repository and user):
        return {"odi_startscen": startscen} if startscen else {}
    if not re.match(r"https?://[^/]", url):
        raise InvalidError("--url is the agent's, such as http://host:20910/oraclediagent.")
    return {"odi_url": url, "odi_work_repository": repository, "odi_user": user, "odi_password": "${env.ODI_PASSWORD}"}


def delegate(folder: Path, names: Sequence[str] | None, way: dict[str, str]) -> list[str]:
    """Without names, each scenario that has a gap. Returns those that are newly delegated."""
    imported_manifest(folder)
    with changing(folder) as (naming, writer, _):
        manifest = naming.manifest
        if not (agent := way or manifest.agent):
            raise InvalidError("say how to reach ODI: --startscen COMMAND, or --url, --work-repository and --user.")
        manifest.agent = agent
        names = [each.name for each in readiness(folder).scenarios if each.gaps] if names is None else names
        chosen = {naming.of(each) for each in _find(manifest, names)}
        new = sorted(name for name in chosen if not is_delegated(folder, manifest, name))
        for name in new:
            for ending in (*BY_HAND, f".yaml{PARKED}"):
                if (other := folder / f"scenarios/{name}{ending}").exists():
                    raise RefusedError(f"{other.relative_to(folder)} is in the way. Move it, and delegate again.")
        for scenario in manifest.scenarios.values():
            if (name := naming.of(scenario)) in new or is_delegated(folder, manifest, name):
                writer.add(f"scenarios/{name}.py", delegate_script(naming, scenario))
        add_settings(naming, writer)
        writer.commit()
    for path in (path for name in new if (path := folder / f"scenarios/{name}.yaml").exists()):
        path.rename(f"{path}{PARKED}")
    return new


def take_back(folder: Path, names: Sequence[str] | None) -> list[str]:
    """Without names, all. An edited stand-in is kept, under another name."""
    imported_manifest(folder)
    with changing(folder) as (naming, writer, _):
        manifest = naming.manifest
        chosen = manifest.scenarios.values() if names is None else _find(manifest, names)
        taken = sorted({name for each in chosen if is_delegated(folder, manifest, name := naming.of(each))})
        for name in taken:
            writer.add(f"scenarios/{name}.py", None)
        writer.commit()
    for stem in (folder / "scenarios" / name for name in taken):
        if Path(f"{stem}.py").exists():
            Path(f"{stem}.py").replace(f"{stem}.py.old")
        if Path(f"{stem}.yaml{PARKED}").exists() and not Path(f"{stem}.yaml").exists():
            Path(f"{stem}.yaml{PARKED}").rename(f"{stem}.yaml")
    return taken


def _find(manifest: Manifest, names: Sequence[str]) -> list[Scenario]:
    """By our name, or by ODI's for all its versions."""
    ours, found = manifest.names.get("scenario", {}), []
    by_name = {ours[key].lower(): each for key, each in manifest.scenarios.items()}
    for name in names:
        versions = [each for each in manifest.scenarios.values() if each.name.lower() == name.lower()]
        if not (matches := versions or [*filter(None, [by_name.get(name.lower())])]):
            raise InvalidError(unknown("scenario of ODI", name, (ours[key] for key in manifest.scenarios)))
        found += matches
    return found
