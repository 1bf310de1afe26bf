"""Runs one session: a SQL script, a shell script or a Python function."""
