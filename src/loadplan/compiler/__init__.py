"""From a project's files to a frozen tree, and to the programs that its leaves run."""
