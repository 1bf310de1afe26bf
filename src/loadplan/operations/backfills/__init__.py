"""Backfills: a plan, run once for each date of a range."""
