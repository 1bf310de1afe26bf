"""Turns ODI's exports into the files of a project."""
