"""What masking finds, and what it leaves alone."""

import html
import json
import random
import shlex
import textwrap
import threading
from urllib.parse import quote, quote_plus

import psycopg
import pytest

from loadplan.model.secrets import BLOCK, MaskedStream, Secrets

SECRETS = [
    "Xq7'Lm9Vb2Nw8Rr",
    'a"b\\nc%41&d<e9Z',
    "p@ss w'rd",
    "пароль'секрет",
    "Zé9\tk😀Qw3+x/7=",
    "p@'s",
    "it's a long way",
]
TOKEN = "Xq7'Lm9Vb2Nw8RrK4tY6uP1"
QUOTINGS = [
    repr,
    ascii,
    json.dumps,
    shlex.quote,
    quote,
    quote_plus,
    html.escape,
    lambda text: repr(text.encode()),
    lambda text: text.replace("'", "''"),
    lambda text: text.replace("'", "'\\''"),
    lambda text: json.dumps(json.dumps(text)),
    lambda text: quote(quote(text)),
    lambda text: quote(json.dumps(text, ensure_ascii=False)),
    lambda text: repr(shlex.quote(text)),
]


def streamed(secrets, pieces):
    stream = MaskedStream(secrets)
    return "".join(map(stream.feed, pieces)) + stream.feed("", is_last=True)


@pytest.mark.parametrize("secret", SECRETS)
def test_any_quoting_is_masked_wherever_writes_are_cut(secret):
    secrets = Secrets([secret])
    for quoting in QUOTINGS:
        text = f"<< {quoting(secret)} >>"
        masked = secrets.mask(text)
        assert masked.replace("%22", "").strip("<> b'\"\\") == "***", text
        assert streamed(secrets, text) == masked, text


@pytest.mark.parametrize(
    ("secret", "text", "masked"),
    [
        ("Xq7Lm9Vb2Nw8Rr", "LINE 1: ...w8Rr' frm t", "LINE 1: ...***' frm t"),
        ("Xq7Lm9Vb2Nw8Rr", "near 'Xq7Lm...' at line 1", "near '***...' at line 1"),
        ("Xq7Lm9Vb2Nw8Rr", "got 7Lm9Vb2N, stop", "got ***, stop"),
        ("Xq7Lm9Vb2Nw8Rr", "a Xq7Lm\n  9Vb2Nw8Rr b", "a *** b"),
        ("Xq7Lm9Vb2Nw8Rr", "Xq7\x1b[1mLm9Vb2Nw8Rr", "***"),
        ("correct horse battery staple", "(correct horse battery sta)", "(***)"),
        ("warehouse2027", "'warehouse20' 'wareho...", "'***' '***..."),
        ("postgres", "mysql -ppostgres u:postgres@h postgrespostgres", "mysql -p*** u:***@h ***"),
        ("'\\'", "a '\\' b", "a *** b"),
    ],
)
def test_a_part_is_masked(secret, text, masked):
    assert Secrets([secret]).mask(text) == masked


def test_ordinary_text_stays():
    text = (
        "postgresql://h/warehouse has warehouse2026, lakehouse2027, warehouse_2027 and the warehouse 2027 plan.\n"
        "Loading warehouse... set lock, the latest PostgreSQL post, data_warehouse on 2027-01-02, 100% a\\b\n"
    )
    secrets = Secrets(["postgres", "warehouse2027", "etl", "test", "data_warehouse_pw", "a'"])
    assert secrets.mask(text) == text
    assert MaskedStream(secrets).feed(text) == text


def test_a_long_key_is_masked_across_lines_and_blocks():
    key = random.Random(1).randbytes(1500).hex()
    secrets, before = Secrets([key]), "." * (BLOCK - 1000)
    assert secrets.mask(f"{before} {textwrap.fill(key, 61)} end") == f"{before} *** end"
    assert set(streamed(secrets, textwrap.fill(key, 61).splitlines(keepends=True))) == {"*", "\n"}


def test_threads_lose_no_secret():
    secrets, values = Secrets(), [random.Random(seed).randbytes(8).hex() for seed in range(200)]
    threads = [threading.Thread(target=lambda n=n: list(map(secrets.add, values[n::4]))) for n in range(4)]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert secrets.mask(",".join(values)) == ",".join(["***"] * 200)


def test_set_x_shows_no_secret(bench):
    bench.configure("variables: {odd: {secret: true}}")
    bench.run("steps: [{name: a, shell: 'set -x; : \"$odd\"'}]", variables={"odd": "Xq7'Lm9Vb2Nw8Rr"})
    assert bench.project.logs(1)[0].output == "+ : '***'\n"


def statements_with(value):
    """With the value at many distances from a syntax error, so that excerpts cut it at either end."""
    for pad in ("-" * length for length in range(0, 80, 5)):
        yield f"select 1 + from, '{pad}', {value}, '{'-' * 99}'"
        yield f"select '{'-' * 99}', {value}, '{pad}' + from x where '{'-' * 99}'"


def assert_masked_excerpts(errors):
    assert "***..." in errors
    assert not [at for at in range(len(TOKEN) - 4) if TOKEN[at : at + 5] in errors]


def test_excerpts_of_postgresql(postgresql):
    errors = []
    with psycopg.connect(postgresql.new_database(), autocommit=True) as connection:
        for sql in statements_with("'" + TOKEN.replace("'", "''") + "'"):
            with pytest.raises(psycopg.errors.SyntaxError) as raised:
                connection.execute(sql)
            errors.append(str(raised.value))
    assert_masked_excerpts(Secrets([TOKEN]).mask("\n".join(errors)))


def test_excerpts_of_mariadb(on):
    bench = on("mariadb", "variables: {token: {secret: true}}")
    steps = [{"name": f"s{n}", "sql": sql, "on_error": "ignore"} for n, sql in enumerate(statements_with("${token}"))]
    report = bench.run(json.dumps({"steps": steps}), variables={"token": TOKEN})
    assert_masked_excerpts("\n".join(step.error or "" for step in report.steps))
