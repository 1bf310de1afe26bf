import random
from pathlib import Path

import pytest

from loadplan.model.errors import Mistakes, Place
from loadplan.sql.placeholders import parse_template
from loadplan.sql.script import read_script
from loadplan.sql.splitting import split
from loadplan.sql.tokens import SqlError


def read(text, dialect="postgresql", atomic=True):
    mistakes = Mistakes()
    script = read_script(text, Place("s.sql"), dialect, Path("/nowhere"), mistakes, atomic)
    return script, [str(mistake) for mistake in sorted(mistakes.found)]


@pytest.mark.parametrize(
    ("text", "mistake"),
    [
        ("select 1;\nselect 'a", "2: the ' that opens here"),
        ("select 1;\n/* /* */", "2: the /* that opens here"),
        ("\ndo $x$ begin", "2: the $x$ that opens here"),
        ("begin;\ncommit\ninsert into t values (1)", "2: COMMIT runs into the text"),
        ("begin\ninsert into t values (1);\ncommit", "1: BEGIN runs into the text"),
        ("select 1;\nbegin;\ndelete from t", "2: this transaction is never committed"),
        ("begin; commit and chain", "1: chained"),
        ("vacuum;\nsavepoint a;\ndelete from t", "2: a savepoint needs a transaction"),
        ("copy t from stdin; delete from u;\n1\n\\.", "1: the rows of COPY"),
        ("\ndelete from t\0 where false", "2: the script holds a NUL"),
        (
            "select '\xa0' as \"\xa0\"; -- \xa0\ndelete from t where\xa0old",
            "2: the line holds a typographic",
        ),
        ("delete from t\nwhere\u200bold;", "2: the line holds a typographic space (U+200B)"),
        ("create function f() returns int begin atomic select 1;", "1: this statement's body is never closed"),
        ("select 1\n\\gset", "2: a client command cannot stand inside"),
        ("\\cd :data", "1: no \\set gives :data a value. Declare it as a variable, and write ${data}."),
        ("\\set day `date`", "1: \\set takes only constant text"),
        ("\\set AUTOCOMMIT off", "1: \\set AUTOCOMMIT is not supported"),
        ("\\set a " + "x" * 6000 + "\n\\set a :a:a", "2: the value of \\set is longer"),
        ("\\i " + "x" * 5000, "1: cannot find"),
        ("select a${v}", "1: ${v} touches"),
        ("select 'a'\n${v}", "2: ${v} would run together"),
        ("do 'begin perform '\n'${v}; end'", "2: ${v} would run together"),
        ("select E'\\${v}'", "1: ${v} cannot be kept as data"),
        ("select U&'${v}'", "1: ${v} cannot be kept as data"),
        ("do language plpython3u $$ x = '${v}' $$", "1: ${v} cannot be kept as data"),
        ("do $$ begin\nexecute 'select ${v}'; end $$", "2: ${v} is refused"),
        ("do $$ begin execute (select q from a join b using (n)) || ${v}; end $$", "1: ${v} is refused"),
        ("select * from \"query\"('select ${v}')", "1: ${v} is refused"),
        ("copy t from program E'cat ${v}'", "1: ${v} is refused"),
        ("\\copy t from program 'cat ${v}'", "1: a value inside a PROGRAM"),
    ],
)
def test_mistakes_are_found_before_anything_runs(text, mistake):
    (found,) = read(text)[1]
    assert found.startswith(f"s.sql:{mistake}")


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("with a as (select 1) select * exclude (x) replace (1 as y) from a", "read"),
        ("with recursive a as (select 1) search depth first by n set o insert into t table a", "insert"),
        ("with a as (select 1), merge as (select 2) update t set n = 1", "update"),
        ("with a as (delete from t returning *) select 1", "opaque"),
        ("create table t (n int generated always as (1))", "define"),
        ("pragma create_fts_index('t', 'id', 'body')", "opaque"),
    ],
)
def test_actions(text, action):
    assert read(text, "duckdb")[0].statements[0].action == action


SYMBOLS = "$$ $a$ ${v} $${v} ${v:%Y} ${ ${schema.s} /* */ -- '' \\. é \0 \ufeff \r \\copy \\cd \\i \\echo .read"
WORDS = (
    "do,as,begin,end,commit,savepoint,copy t,from,to,stdin,program,with,execute,"
    "create function f(),language,begin atomic,create trigger,create rule,rollback to"
)
FRAGMENTS = [*"'\"`[]();\\\n $%:.{}eE", *SYMBOLS.split(" "), *(f"{words} " for words in WORDS.split(","))]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql"])
def test_any_text_is_read_or_refused(dialect):
    chance, accepted = random.Random(1), 0
    for _ in range(5000):
        text = "".join(chance.choices(FRAGMENTS, k=chance.randint(1, 10)))
        script, mistakes = read(text, dialect)
        if not mistakes:
            accepted += 1
            covered = [number for unit in script.units() for number in range(unit.start, unit.stop)]
            assert covered == list(range(len(list(script.fingerprints()))))
        try:
            for piece in split(text, dialect):
                assert text.startswith(piece.text, piece.start)
            parse_template(text, dialect)
        except SqlError as error:
            offset = error.offset
        else:
            offset = 0
        assert 0 <= offset <= len(text)
    assert accepted > 500


@pytest.mark.parametrize(
    ("dialect", "head", "repeated", "tail"),
    [
        ("sqlite", "create trigger g after insert on t begin ", "select 1;", "end"),
        ("sqlite", "select ", "[", ""),
        ("postgresql", "create rule r as on insert to t do (", "select 1;", ")"),
        ("postgresql", "select ", "${a", ""),
        ("postgresql", "select ", "$${a:%", ""),
        ("postgresql", "select '", "${a:%", "'"),
        ("postgresql", "select E'", "\\\\${a} ", "'"),
        ("postgresql", "create function ", "as '${a}' ", ""),
        ("postgresql", "select ", "/*", ""),
        ("postgresql", "select ", "(", "${a}"),
        ("postgresql", "alter table t ", "detach partition ", ""),
        ("postgresql", "select set_config(", "set_config ", ")"),
        ("postgresql", "copy t ", "from (a) ", ""),
        ("postgresql", "\\copy t", "        ", "x"),
        ("postgresql", "", "\\cd a\n", ""),
        ("postgresql", "", "begin; commit;", ""),
    ],
)
def test_awkward_text_takes_linear_time(dialect, head, repeated, tail):
    """At this size, quadratic work would run into the suite's timeout."""
    script, mistakes = read(head + repeated * (200_000 // len(repeated)) + tail, dialect)
    assert mistakes or script.units()[-1].stop == len(script.statements)


def test_a_large_script():
    script, mistakes = read(f"insert into t values ('{'x;' * 90}');\n" * 100_000)
    assert (mistakes, len(script.units()), script.statements[-1].place.line) == ([], 1, 100_000)
