"""Schedules and alerts."""
