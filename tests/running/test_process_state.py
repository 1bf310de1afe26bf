"""What belongs to the whole process, when several threads use the Python API."""

import gc
import threading
from pathlib import Path

import pytest

from loadplan import Project
from loadplan.databases.folder import working_in
from loadplan.operations.runs.garbage import uncollected


def test_the_collector_is_on_again_when_one_thread_leaves_as_another_enters(monkeypatch):
    first, is_enabled = uncollected(), gc.isenabled
    first.__enter__()

    def read_and_let_the_first_leave():
        found = is_enabled()
        first.__exit__(None, None, None)
        return found

    monkeypatch.setattr(gc, "isenabled", read_and_let_the_first_leave)
    with uncollected():
        pass
    assert is_enabled()


def test_a_relative_path_does_not_follow_the_run_of_another_project(tmp_path, monkeypatch):
    for name in ("mine", "other", "other/mine"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path)
    with working_in(tmp_path / "other"):
        assert (Project("mine").folder, Project().folder) == (tmp_path / "mine", tmp_path)


def test_a_folder_that_is_gone_keeps_no_other_run_waiting(tmp_path):
    with pytest.raises(FileNotFoundError), working_in(tmp_path / "gone"):
        pass
    seen = []

    def work():
        with working_in(tmp_path):
            seen.append(Path.cwd())

    (thread := threading.Thread(target=work, daemon=True)).start()
    thread.join(30)
    assert seen == [tmp_path]
