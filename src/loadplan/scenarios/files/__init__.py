"""Users' data files as streams of Arrow batches. Import this only when a mapping runs: pyarrow is slow to load."""

from loadplan.scenarios.files.columns import FILE, LINE, PROBLEM, FileError, normalised
from loadplan.scenarios.files.reading import Files
from loadplan.scenarios.files.writing import write_file

__all__ = ["FILE", "LINE", "PROBLEM", "FileError", "Files", "normalised", "write_file"]
