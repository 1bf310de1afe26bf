"""Steps that a plan has gained since an instance began, whose rows that instance would pass over for good."""

from collections.abc import Collection, Iterator

from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.review import lines_to_steps
from loadplan.operations.runs.effects import lasting_effects
from loadplan.operations.runs.input_consumers import Staging, consumers_of
from loadplan.operations.runs.signatures import code_digest
from loadplan.operations.runs.value_bounds import Derivations
from loadplan.operations.runs.workloads import Loader, Workload


def missed_rows(own: Workload, present: Workload, added: Collection[Loader]) -> dict[Loader, str]:
    """For each such step: what the remaining ones would do."""
    found = dict(_by_kept_values(own, present)) | dict(_by_tables(own, present))
    return {loader: cause for loader, cause in found.items() if loader in added and not _is_split_off(loader, own)}


def _by_kept_values(own: Workload, present: Workload) -> Iterator[tuple[Loader, str]]:
    if not (moved := sorted({name for _, _, name in own.advances | (own.advanced & own.uses)})):
        return
    loaders, lines, derivations = present.remaining, dict(lines_to_steps(present.tree.root)), Derivations(present.tree)
    lasting = lasting_effects([each.effect for each in loaders])
    replaced = {table for each in loaders for table in each.effect.replaces}
    for name in moved:
        names, staged = derivations.outputs(name), set[Key]()
        for at, loader in enumerate(loaders):
            effect, around = loader.effect, (loader.step, *(step for step, _ in lines[loader.name]))
            sees_new_value = name in loader.reads and any(name in step.binds for step in around)
            if (names & loader.selects_by and not sees_new_value) or staged & effect.sources:
                staged |= effect.writes & replaced
                if effect.is_unseen or (at in lasting and effect.writes - replaced):
                    yield loader, f"the instance moves '{name}' past its rows"


def _by_tables(own: Workload, present: Workload) -> Iterator[tuple[Loader, str]]:
    loaders = present.remaining
    by_name, twins = {each.name: each for each in loaders}, present.twins_in(own)
    staging, lasting = Staging(loaders), {loaders[at] for at in lasting_effects([each.effect for each in loaders])}
    for consumer in consumers_of(present.tree.root, loaders, set(by_name), in_graphs=True):
        step = consumer.step
        if any(each.name in own.open_steps for each in (step, *twins.get(step, ()))):
            for each in (each for name in consumer.readers for each in staging.chain(by_name[name])):
                if each.name in consumer.readers or (each is not step and (each in lasting or each.effect.is_unseen)):
                    yield each, f"{step.name} {consumer.describe()}"


def _is_split_off(added: Loader, own: Workload) -> bool:
    """Whether its statements are part of a script that the instance has run, or will."""
    statements = _statements(added)
    return any(statements < _statements(each) for each in (*own.finished, *own.remaining))


def _statements(loader: Loader) -> set[str]:
    return {code_digest(loader.step, text) for text in f"{loader.text};".split(";")}
