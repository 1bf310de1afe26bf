"""Looks at a project, its databases and its agents, outside any run."""
