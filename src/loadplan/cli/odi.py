"""odi."""

import click

odi = click.Command("odi")
