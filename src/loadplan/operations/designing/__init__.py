"""Editing plans and SQL scenarios. The files stay the truth: nothing of a design is kept anywhere else."""
