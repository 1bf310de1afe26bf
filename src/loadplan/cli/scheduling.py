"""schedules and backfill."""

import click

schedules = click.Command("schedules")
backfill = click.Command("backfill")
