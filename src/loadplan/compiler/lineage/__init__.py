"""From the tables that scripts read and write to the order in which they must run."""
