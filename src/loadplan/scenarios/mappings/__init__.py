"""Mappings. Only `definition` may be imported before one runs: the other modules load pyarrow, which is slow."""
