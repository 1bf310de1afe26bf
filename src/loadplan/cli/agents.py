"""agent and agents."""

import click

agent = click.Command("agent")
agents = click.Command("agents")
