"""A version's steps get its code, and what they write stays in the working folder."""

import pytest
from support.workbench import gate, until

from loadplan import InvalidError

LOAD = "mapping: {from: {file: 'data/*.csv'}, into: t, mode: replace}"


def shell(text):
    return f"{{name: a, shell: '{text}'}}"


def release(dev, prod, *steps):
    dev.write("loadplan.yaml", "name: shop\nbundle: [data]\nconnections: {db: 'sqlite:///target.db'}\n")
    dev.write("data/rates.csv", "n\n1\n")
    dev.write("scenarios/m.yaml", LOAD)
    dev.plan(f"steps: [{', '.join(steps)}]")
    dev.project.deploy()
    prod.write("new.txt", "n\n2\n")


def cached(bench):
    """The version's data files, as they are in the cache."""
    return {path.name: path.read_text() for path in bench.folder.glob(".loadplan/versions/*/data/*")}


@pytest.mark.parametrize(
    ("step", "rows"),
    [
        (shell("cp new.txt data/rates.csv"), [2]),
        (shell("sed -i s/1/2/ data/rates.csv"), [2]),
        (shell("grep -q 1 data/rates.csv; cp new.txt data/second.csv"), [1, 2]),
        ("{run: write}", [2]),
    ],
)
def test_a_write_to_a_bundled_path_stays_and_is_what_a_mapping_reads(dev, prod, step, rows):
    dev.write(
        "scenarios/write.py",
        """
        import os, shutil
        def main():
            os.makedirs("data", exist_ok=True)
            shutil.copy("new.txt", "data/rates.csv")
        """,
    )
    release(dev, prod, step, "{run: m}")
    for _ in range(2):
        assert (prod.run().status, prod.column("select n from t order by n")) == ("done", rows)
    assert [path.read_text() for path in (prod.folder / "data").iterdir()] == ["n\n2\n"]
    assert cached(prod) == {"rates.csv": "n\n1\n"}


def test_scripts_are_found_by_any_relative_path_and_leave_no_copy(dev, prod):
    dev.write("export.sh", '#!/bin/sh\n. "$(dirname "$0")/lib/say.sh"; say export').chmod(0o755)
    dev.write("lib/say.sh", 'say() { echo "$1" >> trace; }')
    dev.write("tools/a.sh", "echo a >> trace")
    text = "timeout 60 ./export.sh; for f in tools/*.sh; do sh $f; done; cat data/rates.csv >> trace"
    release(dev, prod, shell(text))
    assert (prod.run().status, prod.lines()) == ("done", ["export", "a", "n", "1"])
    assert prod.project.logs()[0].code == text
    files = {path.name for path in prod.folder.rglob("*") if path.is_file() and ".loadplan" not in path.parts}
    assert files == {"new.txt", "trace"}


@pytest.mark.parametrize(
    "step",
    [
        shell('cp new.txt "$LOADPLAN_CODE"/data/rates.csv'),
        shell('cp new.txt "$LOADPLAN_CODE"/data/other.csv'),
        "{run: beside}",
    ],
)
def test_a_write_to_the_versions_folder_fails_the_step_and_is_kept_aside(dev, prod, step):
    dev.write("scenarios/beside.py", "import shutil\ndef main(): shutil.copy('new.txt', __file__ + '.txt')")
    release(dev, prod, step, "{run: m}")
    report = prod.run()
    assert (report.status, report.return_code) == ("error", "UNKNOWN_OUTCOME")
    (kept,) = (path for path in (prod.folder / ".loadplan/rescued").rglob("*") if path.is_file())
    assert str(kept.relative_to(prod.folder)) in report.error
    assert (kept.read_text(), cached(prod)) == ("n\n2\n", {"rates.csv": "n\n1\n"})


def test_two_versions_take_turns_with_a_script_and_a_crash_leaves_no_stale_copy(dev, prod):
    for word in ("one", "two"):
        dev.write("tool.sh", f"echo {word} >> trace")
        dev.plan(f"concurrency: allow\nunfinished: ignore\nsteps: [{shell(gate('go') + '; sh tool.sh')}]")
        dev.project.deploy()
    first = prod.start("run", "p", "--version", 1)
    prod.reach("go")
    second = prod.start("run", "p")
    until(lambda: "uses its own tool.sh" in (prod.project.status().step("a").reason or ""))
    (prod.folder / "go.reached").unlink()
    first.kill()
    first.wait()
    until(lambda: prod.project.status(1).return_code == "LOST")
    prod.reach("go")
    prod.write("go", "")
    assert (second.wait(), prod.lines(), (prod.folder / "tool.sh").exists()) == (0, ["two"], False)


def test_a_version_in_a_checkout_never_runs_the_checkouts_scripts(bench):
    bench.write("tools/a.sh", "echo old >> trace")
    bench.plan(f"""steps: [{shell('sh "$LOADPLAN_CODE"/tools/a.sh')}]""")
    texts = {"word": "sh tools/a.sh", "glob": "for f in tools/*.sh; do sh $f; done", "cd": "cd tools; sh a.sh"}
    for name, text in texts.items():
        bench.plan(f"steps: [{{name: first, shell: echo began >> trace}}, {shell(text)}]", name)
    bench.project.deploy()
    bench.write("tools/a.sh", "echo new >> trace")
    for name in texts:
        with pytest.raises(InvalidError, match=r"may reach tools/a\.sh"):
            bench.project.run(name, version=1)
    assert (bench.run(version=1).status, bench.lines()) == ("done", ["old"])


def test_in_a_checkout_a_mapping_reads_the_instances_writes_but_no_edit(on):
    bench = on("sqlite", "bundle: [data]")
    bench.write("data/c.csv", "n\n1\n")
    bench.write("scenarios/m.yaml", LOAD)
    bench.plan("steps: [{run: m}]")
    bench.plan(f"steps: [{shell('sed -i s/1/2/ data/c.csv')}, {{name: b, shell: test -e go}}, {{run: m}}]", "writing")
    bench.project.deploy()
    assert bench.project.run("writing", version=1).status == "error"
    bench.write("go", "")
    assert (bench.project.restart("writing").status, bench.column("select n from t")) == ("done", [2])
    bench.write("data/c.csv", "n\n3\n")
    assert (bench.run(version=1).status, bench.column("select n from t")) == ("done", [1])
