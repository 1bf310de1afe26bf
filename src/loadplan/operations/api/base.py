"""Which project is meant, and who asks."""

import os
from collections.abc import Sequence

from loadplan.databases.folder import absolute
from loadplan.model.errors import InvalidError
from loadplan.model.project import find_project
from loadplan.operations.workspace import Whereabouts, Workspace


class Base:
    _is_viewer = False  # set by a server, for a caller from whom data is withheld

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        context: str | None = None,
        *,
        name: str | None = None,
        actor: str | None = None,
    ) -> None:
        """With no folder: the nearest one upwards that has a loadplan.yaml, or else the current one.

        `context` is the default of every call, and then a plan's name means its latest instance in that context.
        A folder with no project in it works from the repository's current version; `name` says of which project.
        `actor` is whom the audit trail names; by default, the user of this process.
        """
        self.context, self.name, self.actor = context, name, actor
        self.folder = absolute(folder).resolve() if folder is not None else find_project(absolute()) or absolute()
        if not self.folder.is_dir():
            raise InvalidError(f"there is no folder {folder}. Name the one that holds loadplan.yaml.")

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    @property
    def _where(self) -> Whereabouts:
        return self.folder, self.context, self.name, self.actor

    def _workspace(self) -> Workspace:
        return Workspace(*self._where)


def listed(selectors: Sequence[str]) -> list[str]:
    return [selectors] if isinstance(selectors, str) else list(selectors)
