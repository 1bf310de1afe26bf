"""Starts, restarts, previews and stops runs."""
