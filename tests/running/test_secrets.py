import random
from urllib.parse import quote

import pytest

from loadplan import RefusedError
from loadplan.model.secrets import Secrets
from loadplan.scenarios.output import Output

SECRET = "s3cr'et/p@ss word"


def assert_nowhere(bench, *texts):
    stored = b"".join(path.read_bytes() for path in (bench.folder / ".loadplan").rglob("*") if path.is_file())
    assert b"root_step" in stored
    for text in (stored.decode(errors="replace"), *texts):
        assert "s3cr" not in text


def test_a_secret_is_stored_nowhere_and_shown_nowhere(warehouse):
    warehouse.configure("variables: {token: {secret: true}, from_env: {secret: true, default: '${env.TOKEN}'}}")
    warehouse.write(
        "jobs.py",
        "from urllib.parse import quote\ndef f(token):\n    print(quote(token))\n    raise ValueError(token, 1)",
    )
    warehouse.plan("""
        exception: e
        steps:
          - parallel:
              - name: shell
                shell: printf %s "${token:0:5}"; sleep 0.3; echo "${token:5} $from_env"; exit 1
              - {name: python, python: "jobs:f"}
              - {name: sql, sql: "select ${token} as t; select * from \\"${token}\\""}
        exceptions: {e: [{name: page, shell: echo "$error_message"}]}
    """)
    env = {"TOKEN": "s3cr-other"}
    shown = [warehouse.cli("run", "p", "--var", f"token={SECRET}", "--json", env=env, code=1)]
    shown += [
        warehouse.cli(*words, env=env) for words in (("status",), ("logs", "1", "--json"), ("show", "p", "--json"))
    ]
    assert_nowhere(warehouse, *(each.stdout + each.stderr for each in shown))
    assert warehouse.project.logs(1, "shell")[0].output == "*** ***\n"


def test_a_restart_needs_the_secret_again_and_never_takes_the_default_instead(bench):
    bench.configure("variables: {token: {secret: true, default: for-tests}}")
    report = bench.run('steps: [{name: a, shell: echo "$token" >> trace; test -e mended}]', variables={"token": SECRET})
    assert report.restart_command == "loadplan restart 1 --var token=..."
    with pytest.raises(RefusedError, match="--var token="):
        bench.project.restart(1)
    bench.write("mended", "")
    assert bench.project.restart(1, variables={"token": SECRET}).status == "done"
    assert bench.lines() == [SECRET, SECRET]


def test_a_refreshed_secret_is_not_kept(on):
    bench = on("sqlite", "variables: {token: {secret: true, refresh: select 's3' || 'cr-fetched'}}")
    bench.run("refresh: [token]\nsteps: [{name: a, shell: echo $token | tee -a trace; exit 1}]")
    bench.project.restart(1)
    assert bench.lines() == ["s3cr-fetched"] * 2
    assert_nowhere(bench)


def test_the_password_of_db_is_asked_for_again(bench, postgresql):
    url = postgresql.new_database().replace("postgres@", f"postgres:{quote(SECRET, safe='')}@")
    bench.plan("steps: [{name: a, sql: select 1}, {name: b, sql: select 1/0}]")
    ran = bench.cli("run", "p", "--db", url, code=1)
    refused = bench.cli("restart", "p", code=3)
    assert "--db" in refused.stderr
    bench.cli("restart", "p", "--db", url, code=1)
    assert_nowhere(bench, ran.stdout, refused.stderr)


def test_masking_does_not_depend_on_where_writes_are_cut():
    chance, secrets = random.Random(1), Secrets(["abab", "ababc", "é b"])
    for _ in range(2000):
        text = "".join(chance.choices(["a", "b", "c", "é", " ", "abab"], k=12))
        data, output = text.encode(), Output(secrets)
        cuts = [0, *sorted(chance.choices(range(len(data)), k=4)), len(data)]
        for start, end in zip(cuts, cuts[1:]):  # noqa: B905, RUF007
            output.write_bytes(data[start:end])
        output.close()
        assert output.take() == secrets.mask(text)


def test_a_refresh_cannot_copy_a_secret_into_a_stored_value(on):
    bench = on("sqlite", "variables: {token: {secret: true}, header: {refresh: \"select 'Bearer ' || ${token}\"}}")
    report = bench.run("refresh: [header]\nsteps: []", variables={"token": SECRET})
    assert "Declare this variable secret too" in report.error
    assert_nowhere(bench)


def test_a_secret_that_the_database_cuts_short_is_still_masked(on):
    bench = on("postgresql", "variables: {token: {secret: true}}")
    script = "create table t (a text, b int not null); insert into t values (${token}, null)"
    assert "Failing row contains (***" in bench.script(script, variables={"token": "s3cr" + "0123456789" * 9}).error


def test_a_key_password_in_the_url_is_not_shown(bench):
    bench.use("postgresql:///db?host=/no/such/folder&sslpassword=s3cr")
    assert "s3cr" not in bench.cli("check", "--connect", code=2).stderr


@pytest.mark.parametrize(
    "url",
    [
        "mssql+pyodbc:///?odbc_connect=Server%3D{}.invalid%3BPWD%3Ds3cr-{}",
        "mssql+pyodbc://{}.invalid/dw?access_token=s3cr-{}",
    ],
)
def test_a_secret_in_an_option_of_db_is_not_stored(bench, url):
    bench.plan("steps: [{name: a, shell: 'false'}]")
    assert_nowhere(bench, bench.cli("run", "p", "--db", url.format("one", "old"), code=1).stdout)
    with pytest.raises(RefusedError, match="--db with the password"):
        bench.project.restart(1)
    with pytest.raises(RefusedError, match="--db names another"):
        bench.project.restart(1, db=url.format("two", "old"))
    assert bench.project.restart(1, db=url.format("one", "new")).run == 2
    assert_nowhere(bench)


def test_a_secret_in_an_option_is_not_shown_when_connecting_fails(bench):
    bench.use("postgresql:///db?host=/no/such/folder&oauth_client_secret=s3cr")
    assert_nowhere(bench, bench.script("select 1").error, bench.cli("check", "--connect", code=2).stderr)


@pytest.mark.parametrize("default", ["Bearer ${env.TOKEN}", "${env.OTHER_URL}", "user:${env.PASSWORD}"])
def test_a_default_that_takes_a_secret_from_the_environment_is_secret(bench, default):
    bench.configure(f"""
        variables: {{token: {{secret: true, default: '${{env.TOKEN}}'}}, header: {{default: '{default}'}}}}
        contexts: {{prod: {{connections: {{crm: {{url: 'mysql://etl@crm:1/crm', password: '${{env.PASSWORD}}'}}}}}}}}
    """)
    bench.plan('steps: [{name: a, shell: echo "$header" | tee trace}]')
    env = {"TOKEN": "s3cr-token", "OTHER_URL": "postgresql://etl:s3cr@other:1/dw", "PASSWORD": "s3cr-password"}
    shown = [bench.cli(*words, env=env) for words in (("run", "p"), ("status",), ("logs", "1"))]
    assert_nowhere(bench, *(each.stdout + each.stderr for each in shown))
    assert "s3cr" in (bench.folder / "trace").read_text()


def test_the_secrets_of_other_plans_and_contexts_are_masked(bench):
    bench.configure("""
        contexts: {prod: {connections: {crm: '${env.CRM_URL}'}, variables: {key: '${env.PROD_KEY}'}}}
    """)
    bench.write("plans/first.yaml", "variables: {token: {secret: true, default: '${env.TOKEN}'}}\nsteps: [run: a]")
    bench.write("plans/second.yaml", "variables: {key: {secret: true}}\nsteps: [run: a]")
    bench.plan('steps: [{name: a, shell: echo "$TOKEN $PROD_KEY $CRM_URL"}]')
    bench.cli("run", "p", env={"TOKEN": "s3cr-token", "PROD_KEY": "s3cr-key", "CRM_URL": "mysql://etl:s3cr@crm:1/crm"})
    assert bench.project.logs(1, "a")[0].output == "*** *** mysql://etl:***@crm:1/crm\n"


@pytest.mark.parametrize(
    "plan",
    ["variables: {token: {}}\nsteps: [plan: inner]", "steps: [plan: plain, plan: inner]"],
    ids=["outer", "sibling"],
)
def test_a_name_is_secret_in_all_plans_of_a_run_or_in_none(bench, plan):
    bench.write("plans/inner.yaml", "variables: {token: {secret: true}}\nsteps: [{name: a, shell: echo $token}]")
    bench.write("plans/plain.yaml", "variables: {token: {}}\nsteps: [{name: b, shell: 'true'}]")
    bench.plan(plan)
    refused = bench.cli("run", "p", "--var", f"token={SECRET}", code=2)
    assert ".yaml:1: 'token' is secret in another part of this run. Add 'secret: true' here too" in refused.stderr
