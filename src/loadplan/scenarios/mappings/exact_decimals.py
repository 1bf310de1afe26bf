"""SQLite computes decimals in floating point. Columns that it has filled in that way keep it until the user agrees."""

from loadplan.model.states import FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.files import FILE, LINE, PROBLEM
from loadplan.scenarios.mappings.definition import TableMapping
from loadplan.scenarios.mappings.division import with_exact_decimals
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.sources import origin
from loadplan.scenarios.mappings.staging import Stage
from loadplan.scenarios.mappings.target import Target
from loadplan.scenarios.session import Session

EXACT_DECIMALS = "exact_decimals"


def inexact_columns(stage: Stage, shape: Shape, target: Target, mapping: TableMapping, session: Session) -> set[str]:
    """Those whose stored values may have floating point errors, so that exact ones would not match them."""
    names = {name for name, sql in shape.given.items() if with_exact_decimals(sql, stage.columns, stage.port) != sql}
    if not names:
        return names
    exact = set(target.state.get(EXACT_DECIMALS, list[str]) or ())
    inexact = (names - exact) & set(target.columns or ()) if mapping.mode != "replace" and target.has_rows() else set()
    for name in sorted(inexact):
        old, new = (stage.prepared(shape.given[name], is_exact) for is_exact in (False, True))
        rows = f"select {FILE}, {LINE}, ({old}) as _old, ({new}) as _new from {stage.table} where {PROBLEM} is null"
        is_near = "typeof(_old) = 'real' and abs(_old - _new) < 1e-8 + abs(_new) * 1e-14"
        if found := stage.port.run(
            f"select * from ({rows}) where _old is not _new and ({is_near}) is not true limit 1"
        ):
            file, line, before, after = found[0]
            problem = (
                f"{origin(file, line)}: {name} is {after}, but floating point, as in earlier loads, gives {before}."
            )
            advice = f"Nothing was loaded. Correct such rows in {mapping.table}. Then, to compute exactly from now on"
            fail_unless_accepted(session, FailedCheck(EXACT_DECIMALS, mapping.table), problem, advice)
            inexact.remove(name)
    target.state.put(EXACT_DECIMALS, sorted(exact | names - inexact))
    return inexact
