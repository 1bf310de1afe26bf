"""The repository's verbs for where agents work, and for which file an instance means by a relative path."""

import msgspec

from loadplan.model.database_files import DatabaseFile, WorkingFolder
from loadplan.repository.records import to_json
from loadplan.repository.store import Store


class DatabaseFiles:
    def __init__(self, store: Store) -> None:
        self.store = store

    def register(self, folder: WorkingFolder) -> None:
        self.store.change("save_agent_folder", {"agent": folder.agent, "folder": to_json(folder)})

    def folders(self) -> dict[str, WorkingFolder]:
        """By agent."""
        rows = self.store.rows("agent_folders")
        return {agent: msgspec.json.decode(folder, type=WorkingFolder) for agent, folder in rows}

    def of(self, instance: int) -> dict[str, DatabaseFile]:
        """By relative path."""
        rows = self.store.rows("database_files", {"instance_id": instance})
        return {path: msgspec.json.decode(file, type=DatabaseFile) for path, file in rows}

    def bind(self, run: int, relative: str, file: DatabaseFile) -> DatabaseFile:
        """Returns the file that the run's instance is bound to, which is this one if it had none."""
        with self.store.transaction("own"):
            rows = self.store.rows("bind_database_file", {"run": run, "path": relative, "file": to_json(file)})
        return msgspec.json.decode(rows[0][0], type=DatabaseFile)
