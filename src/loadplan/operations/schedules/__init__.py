"""Schedules, backfills and alerts."""
