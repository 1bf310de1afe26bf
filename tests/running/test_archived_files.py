"""A shell or Python step that moves loaded files away is their loader's clean-up."""

import pytest
from support.increments import choose

from loadplan import RefusedError

MOVE = "mv inbox/*.csv archive/"
PYTHON = """from pathlib import Path

def main():
    for file in Path("inbox").glob("*.csv"):
        file.rename(Path("archive") / file.name)
"""
ARCHIVERS = [
    ("sh", MOVE),
    ("sh", "cd ./inbox && mv *.csv ../archive"),
    ("sh", "# loadplan: {writes: ['inbox/*.csv']}\n" + MOVE),
    ("sh", "# loadplan: {reads: [inbox/], writes: [inbox/, archive/]}\n" + MOVE),
    ("py", PYTHON),
]
DELIVER = "{name: deliver, shell: test ! -e late.csv || mv late.csv inbox/2.csv, writes: []}"


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query("create table fact (n int)")
    bench.write("scenarios/load.yaml", "mapping: {from: {file: 'inbox/*.csv'}, into: fact}")
    bench.write("inbox/1.csv", "n\n1\n")
    bench.write("archive/README", "")
    return bench


def state(bench):
    return bench.column("select n from fact order by n"), sorted(f.name for f in bench.folder.glob("inbox/*"))


@pytest.mark.parametrize(("suffix", "code"), ARCHIVERS)
def test_files_wait_for_a_loader_whose_failure_was_ignored(shop, suffix, code):
    shop.write(f"scenarios/archive.{suffix}", code)
    shop.plan("steps: [{run: load, on_error: ignore}, {run: archive}]")
    shop.query("create trigger full before insert on fact begin select raise(abort, 'full'); end")
    assert shop.run().status == "error"
    assert state(shop) == ([], ["1.csv"])
    shop.query("drop trigger full")
    assert shop.project.restart(1, redo=["load"]).status == "done"
    assert state(shop) == ([1], [])


def test_files_wait_for_a_loader_that_is_switched_off(shop):
    shop.write("scenarios/archive.sh", MOVE)
    shop.plan("steps: [{run: load, enabled: false}, {run: archive}]")
    assert shop.run().step("archive").status == "skipped"
    assert state(shop) == ([], ["1.csv"])


def test_an_append_needs_its_archive_step(shop):
    shop.write("scenarios/archive.sh", MOVE)
    shop.plan("steps: [{run: load}, {run: archive, enabled: false}]")
    with pytest.raises(RefusedError, match=r"archive removes inbox/\*.csv after its readers"):
        shop.run()


@pytest.mark.parametrize(("suffix", "code"), ARCHIVERS)
def test_a_file_that_arrives_during_the_run_is_loaded(shop, suffix, code):
    shop.write(f"scenarios/archive.{suffix}", code)
    shop.write("late.csv", "n\n2\n")
    shop.plan(f"steps: [{{run: load}}, {DELIVER}, {{run: archive}}]")
    assert shop.run().return_code == "NEW_ROWS"
    shop.query("delete from fact")
    assert shop.project.restart(1, redo=["load"], force=True).status == "done"
    assert state(shop) == ([1, 2], [])


def test_a_file_that_arrives_before_a_restart_is_loaded(shop):
    shop.write("scenarios/load.yaml", "mapping: {from: {file: 'inbox/*.csv'}, into: fact, mode: replace}")
    shop.write("scenarios/archive.sh", MOVE)
    shop.plan("steps: [{run: load}, {name: check, shell: test -e inbox/2.csv, writes: []}, {run: archive}]")
    assert shop.run().status == "error"
    shop.write("inbox/2.csv", "n\n2\n")
    choose(shop, shop.project.restart(1).step("archive").error, "run load again")
    assert state(shop) == ([1, 2], [])


@pytest.mark.parametrize(
    "command",
    ["wc -l inbox/*.csv", "rm -f inbox/*.tmp *.csv", "find inbox -mtime +30 -delete", "rm -f archive/*.csv"],
)
def test_a_step_that_leaves_the_new_files_is_not_held(shop, command):
    shop.write("scenarios/other.sh", command)
    shop.write("late.csv", "n\n2\n")
    shop.plan(f"steps: [{{run: load}}, {DELIVER}, {{run: other}}]")
    assert shop.run().status == "done"
    assert state(shop) == ([1], ["1.csv", "2.csv"])


def test_a_download_for_a_later_loader_is_no_clean_up(shop):
    shop.write("scenarios/fetch.sh", "tar -cf - late.csv | tar -xf - -C inbox")
    shop.write("late.csv", "n\n2\n")
    shop.plan("steps: [{run: load, enabled: false}, {run: fetch}, {name: again, run: load}]")
    assert shop.run().status == "done"
    assert state(shop)[0] == [1, 2]


def test_files_that_are_first_moved_to_a_work_folder_never_stop_a_run(shop):
    shop.write("scenarios/load.yaml", "mapping: {from: {file: 'work/*.csv'}, into: fact}")
    shop.write("scenarios/take.sh", "mkdir -p work && mv inbox/*.csv work/")
    shop.write("scenarios/archive.sh", "mv work/*.csv archive/")
    shop.write("late.csv", "n\n2\n")
    shop.plan(f"steps: [{{run: take}}, {{run: load}}, {DELIVER}, {{run: archive}}]")
    assert shop.run().status == shop.run().status == "done"
    assert state(shop) == ([1, 2], [])


@pytest.mark.parametrize(
    "command",
    [
        "mv $dir/*.csv archive/",
        'mv "${dir}"/*.csv archive/',
        "sh tools/move.sh",
        "sh tools/all.sh",
        "python3 tools/move.py",
    ],
)
def test_files_may_be_named_by_a_variable_or_in_a_script_of_the_project(shop, command):
    shop.write("tools/move.sh", "mv $dir/*.csv archive/")
    shop.write("tools/all.sh", 'test -n "$AGAIN" || AGAIN=1 exec sh tools/all.sh\nsh tools/move.sh')
    shop.write("tools/move.py", PYTHON + "\nmain()\n")
    shop.write("scenarios/archive.sh", command)
    shop.write("late.csv", "n\n2\n")
    shop.plan(f"variables: {{dir: {{default: inbox}}}}\nsteps: [{{run: load}}, {DELIVER}, {{run: archive}}]")
    assert shop.run().return_code == "NEW_ROWS"
    shop.query("delete from fact")
    assert shop.project.restart(1, redo=["load"], force=True).status == "done"
    assert state(shop) == ([1, 2], [])


@pytest.mark.parametrize("code", ["wc -l $dir/*.csv", "rm -f $dir/*.tmp", "find $dir -mtime +30 -delete"])
def test_a_script_that_leaves_the_new_files_is_not_held(shop, code):
    shop.write("tools/other.sh", code)
    shop.write("late.csv", "n\n2\n")
    steps = f"[{{run: load}}, {DELIVER}, {{name: other, shell: sh tools/other.sh}}]"
    assert shop.run(f"variables: {{dir: {{default: inbox}}}}\nsteps: {steps}").status == "done"
    assert state(shop) == ([1], ["1.csv", "2.csv"])
