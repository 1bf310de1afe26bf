"""Asks a database which tables a session's work really touches. One module for each database that can tell."""
