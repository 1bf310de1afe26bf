import pytest
from support.data_files import read_files

from loadplan.model.files import FileOptions


@pytest.fixture
def read(tmp_path):
    """Saves the content, unless it is None, and reads it as a table."""

    def read(content, types={}, name="in.csv", **options):  # noqa: B006
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_files(name, tmp_path, FileOptions(**options), types).read_all()

    return read
