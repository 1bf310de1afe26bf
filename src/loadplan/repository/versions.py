"""The repository's verbs for versions. Each is keyed by its project, so projects cannot reach each other's."""

import time

import msgspec
from msgspec import Struct

from loadplan.repository.store import Store


class Version(Struct, frozen=True):
    project: str
    number: int
    digest: str
    pins: dict[int, int]  # each `version:` that its plans state, and that version's number in this repository
    stored_by: str
    stored_at: float
    is_current: bool


class Versions:
    def __init__(self, store: Store) -> None:
        self.store = store

    def projects(self) -> list[str]:
        return [project for (project,) in self.store.rows("deployed_projects")]

    def of(self, project: str) -> list[Version]:
        """Oldest first."""
        return [
            Version(project, number, digest, msgspec.json.decode(pins, type=dict[int, int]), by, at, bool(is_current))
            for number, digest, pins, by, at, is_current in self.store.rows("versions", {"project": project})
        ]

    def bundle(self, version: Version) -> bytes:
        return bytes(self.store.rows("bundle", {"project": version.project, "number": version.number})[0][0])

    def add(self, project: str, digest: str, pins: dict[int, int], bundle: bytes, actor: str) -> int:
        """Returns its number."""
        fields = {"project": project, "digest": digest, "bundle": bundle, "actor": actor}
        with self.store.transaction():
            return int(
                self.store.rows(
                    "add_version", fields | {"pins": msgspec.json.encode(pins).decode(), "at": time.time()}
                )[0][0]
            )

    def make_current(self, project: str, number: int, overrides_checkout: bool) -> None:
        fields = {"project": project, "number": number, "overrides_checkout": overrides_checkout}
        with self.store.transaction():
            self.store.change("set_current_version", fields)

    def overrides_checkout(self, project: str) -> bool:
        """Whether runs from a checkout take the current version, as they do between a rollback and the next deploy."""
        return bool(self.store.rows("overrides_checkout", {"project": project}))
