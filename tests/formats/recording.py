"""Records today's format as a fixture, once, before its release: python3 dev.py test tests/formats/recording.py"""

import json
import re
import sqlite3
import subprocess
from contextlib import closing
from datetime import date
from signal import SIGKILL

from formats.stored import FIXTURES, PASSWORD, PLACE, answers
from support.launcher import Launch

from loadplan.repository.store import FORMAT

FILES = {
    "loadplan.yaml": """
        name: shop
        connections: {db: 'sqlite:///target.db'}
        contexts: {prod: {}}
        variables:
          batch: {type: number, default: 0, keep: history, refresh: "select ${batch} + 1"}
          region: {default: EU}
    """,
    "plans/nightly.yaml": """
        refresh: [batch]
        exception: page
        steps:
          - {name: vault, graph: ["vault/*"]}
          - case: region
            when: [{equals: EU, steps: [{name: say, shell: echo "batch $batch"}]}]
          - {name: spare, sql: select 1}
        exceptions: {page: [{name: call, shell: echo "$error_step"}]}
        schedules: [{daily: "02:30", timezone: Europe/Berlin, active: false}]
    """,
    "plans/broken.yaml": """
        steps:
          - {name: by_hand, shell: "false"}
          - {run: parts, restart: failed_task}
    """,
    "scenarios/vault/hub.sql": "create table if not exists hub (n int);\ninsert into hub values (${batch})",
    "scenarios/vault/sat.sql": "drop table if exists sat;\ncreate table sat as select n from hub",
    "scenarios/parts.yaml": """
        procedure:
          - {name: first, sql: "insert into sales values ('first')"}
          - {name: second, sql: "insert into sales select * from late"}
    """,
    "scenarios/cut.sql": "insert into sales values ('cut')",
}


def dump(url, folder, request):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(folder / url.partition(":///")[2])) as database:
            return "\n".join([*database.iterdump(), ""])
    command = [request.getfixturevalue("postgresql").programs / "pg_dump", "--no-owner", "--inserts", url]
    return re.sub(r"(?m)^(\\|--$|-- (Name|Data for|Dumped)).*\n+", "", subprocess.check_output(command, text=True))


def test_record(kept, monkeypatch, request):
    """It leaves two loads done, one failed inside a procedure, and one killed just after its commit."""
    monkeypatch.setenv("LOADPLAN_AGENT", "etl1")
    project, into = kept.project, FIXTURES / str(FORMAT) / kept.dialect
    into.mkdir(parents=True)  # a released one is never recorded again
    for file, text in FILES.items():
        kept.write(file, text)
    with closing(sqlite3.connect(kept.folder / "target.db")) as target:
        target.execute("create table sales (part text)")
    project.deploy()
    project.export(into / "bundle.zip")
    project.add_user("ada", "operator", password=PASSWORD)
    project.add_token("ada", label="scripts")
    project.disable("nightly", "spare")
    assert project.run("nightly", variables={"region": "EU"}).status == "done"
    project.backfill("nightly", date(2027, 1, 1), date(2027, 1, 1))
    assert project.run("broken", context="prod").status == "error"
    project.mark_done(3, "by_hand")
    assert project.restart(3).step("parts").status == "error"
    texts = {"answers.json": json.dumps(answers(project), indent=0) + "\n"}
    # Its first commit in the target is the transaction's; the table of receipts is there already.
    assert Launch(kept.folder, "run", "cut", trap=("after target", SIGKILL)).wait() == -SIGKILL
    texts["repository.sql"] = dump(kept.url, kept.folder, request)
    texts["target.sql"] = dump("sqlite:///target.db", kept.folder, request)
    for name, text in texts.items():
        (into / name).write_text(text.replace(str(kept.folder), PLACE))
