"""What groups of verbs for one project share."""

from typing import Any

from loadplan.repository.store import Store


class Scoped:
    def __init__(self, store: Store, project: str) -> None:
        self.store, self.project = store, project

    def _rows(self, name: str, /, **parameters: object) -> list[Any]:
        return self.store.rows(name, {"project": self.project, **parameters})

    def _change(self, name: str, /, **parameters: object) -> bool:
        with self.store.transaction():
            return bool(self.store.change(name, {"project": self.project, **parameters}))
