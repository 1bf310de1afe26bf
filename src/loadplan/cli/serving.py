"""serve and users."""

import click

serve = click.Command("serve")
users = click.Command("users")
