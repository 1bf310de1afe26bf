"""The import itself."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from msgspec import Struct

from loadplan.model.errors import InvalidError, plural, some
from loadplan.odi.importing.collecting import Collector
from loadplan.odi.importing.exports import Export, Spool
from loadplan.odi.importing.generating import add_scenario, generate
from loadplan.odi.importing.inputs import read_all
from loadplan.odi.importing.naming import Naming
from loadplan.odi.importing.scenarios import ScenarioTranslator
from loadplan.odi.importing.topology import Sites
from loadplan.odi.importing.writing import Changes, Writer
from loadplan.odi.manifest import read_manifest


class Imported(Struct):
    exports: int
    files: Changes
    notes: list[str]


@contextmanager
def changing(folder: Path) -> Iterator[tuple[Naming, Writer, Spool]]:
    with TemporaryFile(prefix="loadplan-") as scratch:
        manifest, spool = read_manifest(folder), Spool(scratch)
        yield Naming(manifest), Writer(folder.resolve(), manifest, spool), spool


def import_exports(folder: Path, paths: Sequence[Path]) -> Imported:
    """Add to the project in `folder`, which need not exist. After an InvalidError nothing has changed."""
    with changing(folder) as (naming, writer, spool):
        collector, files = Collector(naming), []

        def read(stream: IO[bytes], file: str) -> None:
            collector.take(Export(stream, file, spool))
            files.append(file)

        skipped = read_all(paths, read)
        if not files:
            raise InvalidError(
                f"there is no export of ODI in {some(map(str, paths))}. Its XML starts with <SunopsisExport>."
            )
        collector.finish()
        sites = Sites(naming.manifest.topology)
        for key, (export, row) in collector.scenarios.items():
            record = naming.manifest.scenarios[key]
            add_scenario(writer, naming.of(record), ScenarioTranslator(naming, sites, export, row, record).translate())
        for file in filter(
            writer.was_deleted, (f"plans/{naming.claim('plan', name)}.yaml" for name in collector.plans)
        ):
            del naming.manifest.files[file]  # it is asked for again
        generate(naming, writer)
        passed = [f"Passed over {plural(len(skipped), 'file')} of other kinds: {some(skipped)}."] * bool(skipped)
        return Imported(len(files), writer.commit(), list(dict.fromkeys(collector.notes + passed)))
