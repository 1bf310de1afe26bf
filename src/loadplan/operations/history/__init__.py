"""Reads what has run, forecasts from it, and purges it."""
