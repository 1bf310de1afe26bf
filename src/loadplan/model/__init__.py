"""Plans, steps, variables and topology, and reading them from files."""
