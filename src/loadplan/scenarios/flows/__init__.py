"""Procedures and packages: parts that run one after another in one session."""
