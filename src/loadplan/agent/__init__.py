"""Serves sessions for runs on other machines."""
