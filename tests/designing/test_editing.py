"""Edits to a plan's text: examples of the exact result, and seeded edits of plans in many styles."""

import os
import random
import re
from collections import Counter
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
import yaml

from loadplan import InvalidError
from loadplan.operations.designing.documents import read_document
from loadplan.operations.designing.editing import edited
from loadplan.operations.designing.reports import Edit

ROOT = Path(__file__).parents[2]
ROUNDS = int(os.environ.get("EDIT_ROUNDS", "25"))
STYLED = """\
# The nightly load

description:   "Nächtlich 🌙"   # lined up
variables:
    region: {default: NO}

    code:
        default: 001  # not one
steps:
    # first
    - name: stage
      parallel:
          - run: a   # inline
          # about b
          - {run: b, priority: 1}
            # more on b

    - name: mart
      sql: |  # header
          select 1  # no comment

          from t

    - case: region
      when:
          - equals: 'EU'
            steps: [{run: c}, {run: d}]
      else: []

    - graph: [
          # hubs
          hub/*,  # all of them
          "link/*"
      ]
exceptions:
    alert:
        -   name: page
            shell: >-
                echo one
                two
# the end
"""
VALUES = [
    "NO",
    "001",
    "02:30",
    "null",
    "",
    " a ",
    "a: b",
    "x #y",
    "${v}",
    "it's",
    '"\\',
    "a, b",
    "*",
    "- a",
    "é🌙",
    None,
]
VALUES += ["a\n  b\n", "a\n\nb", "a\n\n", "\u2028", "[a]", ["a", "b c"], {"attempts": "3"}, [], {}]
STEPS = [{"run": "x"}, {"name": "y", "sql": "select 1;\nselect 2\n"}, {"name": "z", "serial": [{"run": "x"}]}]
STEPS += [{"case": "v", "when": [{"equals": "NO", "steps": []}], "else": []}]


def apply(text, *edits):
    return edited(text, [Edit(*edit) for edit in edits], "p.yaml")


@pytest.mark.parametrize(
    ("edit", "old", "new"),
    [
        (("set", ["description"], "Daily"), "Nächtlich 🌙", "Daily"),
        (("set", ["variables", "code", "default"], "002"), "001", "002"),
        (("set", ["steps", 0, "parallel", 1], {"run": "b", "priority": 2}), "priority: 1", "priority: 2"),
        (
            ("set", ["steps", 0, "retry", "attempts"], 3),
            "      parallel:",
            "      retry: {attempts: 3}\n      parallel:",
        ),
        (("set", ["steps", 1, "sql"], "select 2\n"), "select 1  # no comment\n\n          from t", "select 2"),
        (("remove", ["steps", 0, "parallel", 1, "priority"]), ", priority: 1", ""),
        (("remove", ["steps", 0, "name"]), "name: stage\n      ", ""),
        (("remove", ["steps", 0, "timeout"]), "", ""),
        (("remove", ["steps", 3, "graph", 0]), "          # hubs\n          hub/*,  # all of them\n", ""),
        (("rename", ["exceptions", "alert"], "alarm"), "alert", "alarm"),
        (("insert", ["steps", 2, "when", 0, "steps", 1], {"run": "e"}), "c}, ", "c}, {run: e}, "),
        (("insert", ["steps", 2, "else", "-"], {"run": "e"}), "else: []", "else:\n          - run: e"),
        (("insert", ["steps", 2], {"run": "e"}), "    - case", "    - run: e\n\n    - case"),
        (("insert", ["schedules", 0], {"daily": "02:30"}), "\nsteps:", "\nschedules:\n    - daily: 02:30\nsteps:"),
    ],
)
def test_an_edit_changes_only_what_it_concerns(edit, old, new):
    assert apply(STYLED, edit) == STYLED.replace(old, new, 1)


def test_a_moved_step_takes_its_comments_along():
    b = "# about b\n- {run: b, priority: 1}\n  # more on b\n"
    there, here = (re.sub("(?m)^(?=.)", " " * column, b) for column in (10, 8))
    moved = apply(STYLED, ("move", ["steps", 0, "parallel", 1], None, ["exceptions", "alert", 0]))
    assert moved == STYLED.replace(there, "").replace("alert:\n", f"alert:\n{here}")
    assert apply(moved, ("move", ["exceptions", "alert", 0], None, ["steps", 0, "parallel", "-"])) == STYLED


def test_what_an_anchor_shares_is_not_changed_in_passing():
    text = "steps:\n  - &a {run: x}\n  - <<: *a\n    name: y\n"
    assert apply(text, ("set", ["steps", 1, "run"], "z")) == f"{text}    run: z\n"
    for edit in (("set", ["steps", 0, "run"], "z"), ("remove", ["steps", 0]), ("remove", ["steps", 1, "run"])):
        with pytest.raises(InvalidError, match="Make this change in the text"):
            apply(text, edit)


@pytest.mark.parametrize(
    ("step", "edit", "changed"),
    [
        ("{retry: *r}", ("set", "attempts", "5"), "{retry: {attempts: 5, delay: 1s}}"),
        ("retry: *r  # why", ("remove", "delay"), "retry: {attempts: 2}  # why"),
        ("{<<: *s}", ("set", "attempts", "5"), "{<<: *s, retry: {attempts: 5, delay: 1s}}"),
        ("{retry: *r}", ("set", "attempts", "2"), "{retry: *r}"),
    ],
)
def test_an_alias_that_is_changed_becomes_a_copy(step, edit, changed):
    text, (op, key, *value) = "steps:\n  - &s {retry: &r {attempts: 2, delay: 1s}}\n  - ", edit
    assert apply(f"{text}{step}\n", (op, ["steps", 1, "retry", key], *value)) == f"{text}{changed}\n"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("set", [], "x"), "needs a path"),
        (("set", ["steps", 9, "name"], "x"), "has no steps/9"),
        (("set", ["steps", "name"], "x"), "has no steps/name"),
        (("set", ["description", "x"], "x"), "a plain value stands above it"),
        (("set", ["description"], "\ud800"), "cannot be saved"),
        (("set", ["a"] * 5000, "x"), "nested up to"),
        (("insert", ["steps", -1], "x"), "has no steps/-1"),
        (("insert", ["steps"], "x"), "no place in a list"),
        (("move", ["steps", 0], None, ["steps", 0, "parallel", 0]), "into itself"),
        (("rename", ["variables", "code"], "region"), "not in use"),
    ],
)
def test_bad_edits(edit, message):
    with pytest.raises(InvalidError, match=message):
        apply(STYLED, edit)


def plans():
    found = [
        STYLED,
        "steps:\n- name: a\n  sql: |\n    select 1",
        "steps:\n  - name: a\n    sql: |+\n      x\n\n  - run: b\n",
    ]
    found += ["", "---\nvariables:\nsteps:\n  -\n    run: a\n...\n", "steps: [{run: a},\n        {run: b}]  # two\n"]
    found += [file.read_text() for file in sorted(ROOT.glob("src/loadplan/examples/*/plans/*.yaml"))]
    for page in sorted(ROOT.glob("docs/*.md")):
        found += re.findall(r"```yaml\n(# \S*plans/.*?)```", page.read_text(), re.DOTALL)
    for options in ({}, {"default_flow_style": True, "width": 40}, {"default_style": '"', "indent": 4}):
        found.append(yaml.dump(read_document(STYLED), **options))
    return [text for text in found if read_document(text) is not None]


def elements(value, path=()):
    yield list(path), value
    for key, each in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from elements(each, (*path, key))


def some_edit(document, choose):
    """An edit, and the document that it should give, worked out with no help from the code under test."""
    expected, everything = deepcopy(document), list(elements(document))
    paths = [path for path, _ in everything if path]
    places = [[*path, at] for path, each in everything if isinstance(each, list) for at in range(len(each) + 1)]
    items = [path for path in paths if isinstance(path[-1], int)]

    def owner(path):
        return reduce(getitem, path[:-1], expected)

    op = choose(["add", *["set", "remove"] * bool(paths), *["insert"] * bool(places), *["move"] * 2 * bool(items)])
    if op in ("add", "set"):
        maps = [path for path, each in everything if isinstance(each, dict)]
        path = choose(paths) if op == "set" else [*choose(maps), choose(["timeout", "serial", "a b"])]
        owner(path)[path[-1]] = value = choose([*VALUES, STEPS, *STEPS])
        return Edit("set", path, value), expected
    if op == "insert":
        path, value = choose(places), choose([*STEPS, "hub/*"])
        owner(path).insert(path[-1], value)
        return Edit(op, path, value), expected
    path = choose(paths if op == "remove" else items)
    if op == "remove":
        del owner(path)[path[-1]]
        return Edit(op, path), expected
    to = choose([place for place in places if place[:-1][: len(path)] != path])
    source, target, gap = owner(path), owner(to), object()
    value, source[path[-1]] = source[path[-1]], gap
    target.insert(to[-1], value)
    source.remove(gap)
    return Edit(op, path, None, to), expected


def lines_of(text, path):
    """The lines of the element at `path`, or of the nearest that is written, with the comments and blanks around."""
    node, lines = yaml.compose(text), text.split("\n")
    first = 0
    for key in path if node else ():
        if isinstance(node, yaml.MappingNode) and (found := [pair for pair in node.value if pair[0].value == key]):
            first, node = found[0][0].start_mark.line, found[0][1]
        elif isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            first = node.start_mark.line
        else:
            break
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    last = node.end_mark.line if node else 0
    while first and re.match(r" *(#|-?$)", lines[first - 1]):
        first -= 1
    while last + 1 < len(lines) and re.match(r" *(#|$)", lines[last + 1]):
        last += 1
    return set(range(first, last + 1))


def touched(text, edit):
    """The lines that an edit may change: its element's, and those that open, close or empty a collection."""
    lines = text.split("\n")
    may = lines_of(text, edit.path) if edit.op != "insert" else set()
    for path in (edit.path, edit.to) if edit.to else (edit.path,):
        outer = sorted(lines_of(text, path[:-1]))
        code = [at for at in outer if at < len(lines) and not re.match(r" *(#|-?$)", lines[at])]
        may |= {*code[:2], *outer} if re.search(r"[\[{]", "".join(lines[at] for at in code[:1])) else set(code[:2])
    return may


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_any_edit_of_any_plan(seed):
    dice = random.Random(seed)
    for start in [*dice.sample(PLANS, 6), *PLANS[:6], *PLANS[-3:]]:
        text = start
        for _ in range(6):
            edit, expected = some_edit(read_document(text), dice.choice)
            after = edited(text, [edit], "p.yaml")
            case = f"{edit}\n{text}\n=====\n{after}"
            assert read_document(after) == expected, case
            if edit.op in ("insert", "move"):
                comments = (
                    Counter(re.findall("# (?!no comment).*?(?=\\\\n|$)", each, re.MULTILINE)) for each in (text, after)
                )
                assert next(comments) == next(comments), case
            if "|+" not in text and "\u2028" not in text and text.endswith("\n") and not text.startswith("{"):
                may, remaining = touched(text, edit), iter(after.split("\n"))
                kept = (line for at, line in enumerate(text.split("\n")) if at not in may)
                assert all(line in remaining for line in kept), case
            text = after


PLANS = plans()
