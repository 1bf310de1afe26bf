import random

import pytest

from loadplan.operations.designing.merging import merged

BASE = "a\nb\nc\nd\n"


@pytest.mark.parametrize(
    ("ours", "theirs", "text", "conflicts"),
    [
        ("A\nb\nc\nd\n", "a\nb\nc\nD", "A\nb\nc\nD\n", 0),
        ("a\nc\nd\ne\n", "a\nc\nd\n", "a\nc\nd\ne\n", 0),
        ("a\nB\nc\nd\n", "a\nc\nd\n", "a\n<<<<<<< your draft\nB\n=======\n>>>>>>> the file\nc\nd\n", 1),
        (BASE + "x\n", BASE + "y\n", BASE + "<<<<<<< your draft\nx\n=======\ny\n>>>>>>> the file\n", 1),
    ],
)
def test_both_changes_are_kept(ours, theirs, text, conflicts):
    assert merged(BASE, ours, theirs) == (text, conflicts)


def test_no_new_line_is_lost_and_a_side_that_did_nothing_changes_nothing():
    chance = random.Random(1)

    def changed(lines, mark):
        options = ([[line], [line], [], [line, f"{mark}{at}\n"]] for at, line in enumerate(lines))
        return "".join(line for each in options for line in chance.choice(each)) + "end\n"

    for _ in range(300):
        lines = chance.choices(["a\n", "b\n", "c\n"], k=8)
        base, ours, theirs = "".join(lines) + "end\n", changed(lines, "ours"), changed(lines, "theirs")
        assert merged(base, ours, base) == merged(base, base, ours) == merged(base, ours, ours) == (ours, 0)
        assert {line for line in (ours + theirs).split() if len(line) > 1} <= {*merged(base, ours, theirs)[0].split()}


def test_a_merge_can_be_saved_where_the_draft_could_not(bench):
    bench.plan("description: old\nlog_level: 3\nsteps: []\n")
    project, source = bench.project, bench.project.read_plan("p")
    bench.plan("description: theirs\nlog_level: 3\nsteps: []\n")
    draft = project.check_plan("p", [{"op": "set", "path": ["lock"], "value": "x"}], text=source.text + "# ours\n")
    assert draft.stamp not in (source.stamp, None)
    merge = project.merge_plan("p", source.text, draft.text)
    assert "-description: old\n+description: theirs\n" in merge.diff
    saved = project.save_plan("p", merge.source.stamp, text=merge.text)
    assert saved.source.text == "description: theirs\nlog_level: 3\nlock: x\nsteps: []\n# ours\n"
    assert project.check_plan("gone", text=draft.text).stamp is None
