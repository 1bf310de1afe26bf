"""What the rules of order say about a load, worked out from its measured touches and with none of loadplan's code."""

from itertools import combinations

FILLING = {"rebuild", "reload", "append", "hub", "total", "merge"}


def conflicts(load, touches):
    """Each pair whose order matters, in the author's order, with the tables that make it so."""
    found = {}
    for first, then in combinations([script for script in load.scripts if script in touches], 2):
        a, b = touches[first], touches[then]
        shared = a.writes & (b.reads | b.writes) | b.writes & a.reads
        if tables := {name for name in shared if not _commute(name, first, then, touches)}:
            found[first, then] = tables
    return found


def _commute(table, first, then, touches):
    """Inserts do if neither depends on the other's rows, or only to leave out the keys that are there."""
    return all(
        table in touches[each].inserts and (table not in touches[each].reads or each.kind == "hub")
        for each in (first, then)
    )


def has_one_sensible_order(load, touches):
    """Whether an author who has added nothing may expect the load to run.

    All its SQL is static or rightly declared, nothing that the rules infer goes against the author, and each conflict
    is decided by the rules, the headers or the numbers, directly or by way of other scripts.
    """
    if any(script.declaration not in (None, "right") for script in load.scripts):
        return False
    pairs = conflicts(load, touches)
    decided = {(first, then) for then in load.scripts for first in then.needs}
    for (first, then), tables in pairs.items():
        if (first, then) in decided or any(_is_stated(first, then, name, touches) for name in tables):
            decided.add((first, then))
        elif any(_is_inferred(then, first, name, touches) for name in tables):
            return False
        elif load.is_numbered or any(_is_inferred(first, then, name, touches) for name in tables):
            decided.add((first, then))
    return pairs.keys() <= closure(decided)


def _is_stated(first, then, table, touches):
    if table not in touches[then].writes:
        return first.readers == "after"
    says_before = then.readers == "before" or (then.declaration == "right" and then.is_clean_up)
    return says_before and (table not in touches[first].writes or (first.kind in FILLING and then.kind == "empty"))


def _is_inferred(first, then, table, touches):
    if table not in touches[first].writes:
        return False
    if table not in touches[then].writes or (then.kind == "total" and first.kind in FILLING):
        return first.kind in FILLING and table not in then.bounds  # a reader waits for the scripts that fill
    if first.kind == "empty":
        return then.kind in FILLING - {"rebuild"}  # emptying, then filling
    return first.kind in ("rebuild", "reload") and then.kind not in ("rebuild", "reload", "empty")  # or it is lost


def closure(pairs):
    found = set(pairs)
    while more := {(a, d) for a, b in found for c, d in pairs if b == c} - found:
        found |= more
    return found
