"""Reads data files as a mapping's first load would, without a database."""

import pyarrow as pa

from loadplan.scenarios.files import Files


def read_files(pattern, folder, options, types={}):  # noqa: B006
    files = Files(pattern, folder, options, types)
    kinds = files.text_types | dict(types)
    unknowns = [name for name in files.columns if name not in kinds]
    kinds |= {name: kind for name, kind in files.infer(unknowns, unknowns).items() if not pa.types.is_null(kind)}
    return files.read({name: kinds.get(name, pa.string()) for name in files.columns})
