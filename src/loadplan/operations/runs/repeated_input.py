"""Whether resuming an instance, and then starting a new one, would append the same input twice."""

from loadplan.compiler.lineage.names import Key
from loadplan.operations.runs.workloads import Loader, Workload


def repeated_input(old: Workload, remaining: list[Loader], new: Workload) -> tuple[Loader, Key] | None:
    """A remaining step that appends, with the source from which both instances would take the same rows."""
    twins, pending = old.twins_in(new), set(remaining)
    replaced = {table for loader in new.remaining for table in loader.effect.replaces}
    later = [(at, loader.effect) for at, loader in enumerate(old.loaders) if loader in pending]
    last_write = {table: at for at, effect in later for table in effect.writes}
    last_clean_up = {  # it deletes the rows that were read, or flags them
        table: at
        for at, effect in later
        for table in effect.writes
        if table in effect.deletes or effect.sources <= {table}
    }
    origins: dict[Key, Key | None] = {}  # for each table that is filled: the source whose present rows it gets
    batches: set[Key] = set()  # tables that hold only rows which the other instance does not take
    fetchers: list[Loader] = []  # unseen steps that bring this instance's own input
    for at, loader in enumerate(old.loaders):
        effect, origin = loader.effect, None
        again = [twin for twin in twins.get(loader, ()) if twin.name in new.open_steps]
        cleaned = {table for table in effect.inputs if last_clean_up.get(table, -1) >= at}
        # A join with such rows is the instance's own. One with a full copy is not: that may be the table looked up.
        has_batch = any(not origins.get(t) and t in (batches if t in origins else cleaned) for t in effect.inputs)
        is_batch = (
            (has_batch and effect.is_one_query)
            or (bool(again) and not any(_select_alike(loader, twin) for twin in again))
            # A table that the load goes on to change records what has been loaded.
            or any(last_write.get(table, -1) >= at for table in effect.sources.difference(effect.inputs))
        )
        if loader in pending and again and not is_batch:
            # Tables that the plan only adds to are looked up.
            inputs = [t for t in effect.inputs if t not in origins or t in replaced or t in cleaned] or effect.inputs
            own = {t for t in inputs if last_write.get(t, -1) >= at or any(each.names(t) for each in fetchers)}
            origin = next(filter(None, (origins.get(t, None if t in own else t) for t in inputs)), None)
        elif effect.is_unseen:
            fetchers.append(loader)
        batches -= effect.replaces
        batches |= effect.writes & replaced if is_batch else set()
        if origin and effect.doubles and effect.appends - replaced:
            return loader, origin
        for table in effect.writes:
            origins[table] = origin or (None if table in effect.replaces else origins.get(table))
    return None


def _select_alike(ours: Loader, theirs: Loader) -> bool:
    """A value that is not known beforehand is kept or refreshed, so each instance has its own."""
    return all(name in ours.values and ours.values[name] == theirs.values.get(name) for name in ours.selects_by)
