"""The steps that must not go on after the load of a staging table has failed. Only harmless ones may."""

from loadplan.compiler.lineage.names import Key
from loadplan.engine.readers import Reload
from loadplan.model.errors import RefusedError
from loadplan.operations.runs.dated_steps import date_variables, only_prints
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.sql.conditions import names_in, reads_the_clock, without_comments


def needed_stages(workload: Workload, on: set[str]) -> dict[str, list[Reload]]:
    """For each step that would do harm with old or missing rows: the loads that its rows come from.

    Refuses a run in which a step would replace rows from a table whose loads are all switched off.
    """
    dates = date_variables(workload.tree) | {"load_timestamp"}
    last_read = {table: at for at, each in enumerate(workload.loaders) for table in each.effect.sources}
    replacers: dict[Key, tuple[str, ...]] = {}
    needs: dict[Key, list[Reload]] = {}  # for the table to have all of this run's rows
    emptied: set[Key] = set()  # by a step of their own, so a failed load leaves no old rows either
    fillers: dict[Key, list[str]] = {}  # since it was last replaced
    found = {}
    for at, loader in enumerate(workload.loaders):
        effect = loader.effect
        sources = effect.sources - (effect.lookups - emptied) - effect.writes  # old rows will do for a lookup
        if effect.is_unseen and not only_prints(loader):
            sources |= set(filter(loader.names, needs))
        reloads = list(dict.fromkeys(each for table in sorted(sources) for each in needs.get(table, ())))
        for table in effect.writes:
            if table in effect.replaces or (loader.step.writes and table not in emptied):
                replacers[table] = (*replacers.get(table, ()), loader.name)
                kept = [] if loader.name in on and table not in effect.sources else needs.get(table, [])
                needs[table] = [Reload(str(table), replacers[table], doubles=False), *kept, *reloads]
                emptied |= {table} & effect.clears
                fillers[table] = (
                    [] if table in effect.clears and loader.name in on else [*fillers.get(table, ()), loader.name]
                )
            elif table in needs:
                needs[table] = [*needs[table], Reload(str(table), (loader.name,), doubles=False), *reloads]
                fillers[table] += [] if table in effect.clears else [loader.name]
        stages = {table for table in effect.writes if table in needs and last_read.get(table, at) > at}
        if reloads and not _is_harmless(loader, stages, dates):
            found[loader.name] = reloads
        for table in sorted(sources & emptied) if effect.deletes - stages and loader in workload.remaining else ():
            if fillers[table] and on.isdisjoint(fillers[table]) and not on.isdisjoint(replacers[table]):
                raise RefusedError(
                    f"{fillers[table][-1]} loads {table}, and is switched off. Without it, {loader.name} would replace "
                    "rows from an empty table. Switch them on or off together."
                )
    return found


def _is_harmless(loader: Loader, stages: set[Key], dates: set[str]) -> bool:
    """Whether it only passes rows on to `stages`, or adds or merges them. A plain append has a rule of its own."""
    effect, code = loader.effect, without_comments(loader.text)
    if effect.is_unseen or loader.reads & dates or reads_the_clock(code):
        return False
    if not (lasting := effect.writes - stages):
        return True
    changes = effect.deletes | (effect.updates - effect.upserts)
    # A merge may delete, and a total is wrong if rows are missing.
    return lasting.isdisjoint(changes) and names_in(code).isdisjoint({"delete", "scd2", "count", "sum", "avg"})
