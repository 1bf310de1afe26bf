"""What the Tab key offers, asked as the shells ask."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import need
from support.workbench import Workbench, gate, until


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Workbench(tmp_path_factory.mktemp("shop")) as bench:
        bench.configure("""
            connections: {dw: "sqlite:///dw.db"}
            agents: {etl: [etl1]}
            contexts: {prod: {connections: {crm: "sqlite:///crm.db"}}}
        """)
        bench.write("scenarios/stage/orders.sql", "select 1")
        bench.write("loose/one.sql", "select 1")
        bench.plan("steps: [{run: stage/orders}, {name: clean up, sql: select 1}]", "nightly")
        bench.plan("steps: [{name: all, parallel: [{graph: [stage/*]}, {name: late, shell: ls}]}]", "never")
        bench.project.run("nightly")
        yield bench


def environment():
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def offered(folder, line, **more):
    words = f"loadplan {line}"
    env = {"_LOADPLAN_COMPLETE": "fish_complete", "COMP_WORDS": words, "COMP_CWORD": words.rpartition(" ")[2]}
    done = subprocess.run(["loadplan"], cwd=folder, env=environment() | env | more, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return [each[6:].partition("\t")[0] for each in done.stdout.splitlines() if each.startswith("plain,")]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("rest", ["restart"]),
        ("run nightly --dr", ["--dry-run"]),
        ("run ", ["never", "nightly", "stage/orders"]),
        ("run nightly --context ", ["prod"]),
        ("run nightly --agent ", ["etl", "etl1"]),
        ("run never --select ", ["stage/orders"]),
        ("run loose --exclude ", ["one"]),
        ("sql --connection ", ["dw", "crm"]),
        ("status ", ["nightly", "1"]),
        ("logs 1 ", ["root_step", "stage/orders", "clean up"]),
        ("disable never ", ["all", "stage/orders", "late"]),
        ("agents e", ["etl", "etl1"]),
        ("odi delegate ", ["stage/orders"]),
        ("users add ", []),
        ("init --example in", ["incremental"]),
    ],
)
def test_names_are_offered_and_nothing_changes(shop, line, names):
    before = files(shop.folder)
    assert offered(shop.folder, line) == names
    assert files(shop.folder) == before


def test_another_project_is_named_before_or_after_the_command(shop, tmp_path):
    for line in (f"--project {shop.folder} check ni", f"check --project {shop.folder} ni"):
        assert offered(tmp_path, line) == ["nightly"]


@pytest.mark.parametrize("project", [None, "connections: [", "repository: ${env.NOT_SET}"])
def test_outside_a_project_and_in_a_broken_one_it_is_silent(tmp_path, project):
    if project:
        (tmp_path / "loadplan.yaml").write_text(project)
    for line in ("run ", "logs 1 ", "status ", "nonsense "):
        assert not {*offered(tmp_path, line)} - {*offered(tmp_path, "")}
    assert len([*tmp_path.iterdir()]) == bool(project)


def test_a_repository_on_a_server_is_not_called(bench, postgresql):
    bench.use(postgresql.new_database(), "name: shop")
    bench.plan("steps: [{name: a, shell: ls}]")
    assert offered(bench.folder, "status ", LOADPLAN_REPOSITORY=bench.url) == ["p"]
    assert bench.query("select * from pg_stat_user_tables") == []


def test_a_dead_run_is_left_for_a_real_command(bench):
    bench.plan(f"steps: [{{name: a, shell: '{gate('a')}'}}]")
    process = bench.start("run", "p")
    bench.reach("a")
    process.kill()
    process.wait()
    assert offered(bench.folder, "restart ") == ["p", "1"]
    bench.url, bench.dialect = "sqlite:///.loadplan/repository.db", "sqlite"
    assert bench.column("select status from v_runs") == ["running"]
    assert bench.project.status().return_code == "LOST"


SHELLS = {
    "bash": (["--norc", "-i"], 'eval "$(loadplan completion bash)"'),
    "zsh": (["-f", "-i"], 'autoload compinit; compinit -uD; eval "$(loadplan completion zsh)"'),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_in_a_shell(shop, tmp_path, shell):
    need(shell, shutil.which(shell))
    options, setup = SHELLS[shell]
    ours, its = os.openpty()
    env = environment() | {"HOME": str(tmp_path), "TERM": "dumb"}
    streams = {"stdin": its, "stdout": its, "stderr": its}
    process = subprocess.Popen(["setsid", "-c", shell, *options], cwd=shop.folder, env=env, **streams)
    try:
        # The function takes the command's place when the line is entered.
        record = f"""loadplan() {{ printf '%s\\n' "$@" >> {tmp_path}/typed; }}"""
        os.write(ours, f"{setup}; {record}; touch {tmp_path}/typed\n".encode())
        until((tmp_path / "typed").exists)
        os.write(ours, b"loadplan mark-\tnig\tcl\t--cont\tp\t\nloadplan run loo\t\n")
        until(lambda: (tmp_path / "typed").read_text().count("\n") >= 7)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(its)
    typed = [word.rstrip("/") for word in (tmp_path / "typed").read_text().splitlines()]
    assert typed == ["mark-done", "nightly", "clean up", "--context", "prod", "run", "loose"]


def test_the_tab_key_in_fish(shop, tmp_path):
    need("fish", shutil.which("fish"))
    lines = ("loadplan logs nightly cl", "loadplan run nig", "loadplan run loo")
    script = "loadplan completion fish | source" + "".join(f"; complete -C {shlex.quote(line)}" for line in lines)
    env = environment() | {"HOME": str(tmp_path)}
    done = subprocess.run(["fish", "-N", "-c", script], cwd=shop.folder, env=env, capture_output=True, text=True)
    assert [line.partition("\t")[0] for line in done.stdout.splitlines()] == ["clean up", "nightly", "loose/"]
