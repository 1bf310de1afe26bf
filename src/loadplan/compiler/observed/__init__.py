"""Checks a running order against the tables that the databases saw its steps touch."""
