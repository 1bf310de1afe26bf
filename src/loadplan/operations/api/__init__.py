"""The methods of `Project`, by area.

Each imports its operation when called, so that a command pays only for what it uses.
"""
