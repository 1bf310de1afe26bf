"""Which tables, files and routines a statement uses, by their names as written."""
