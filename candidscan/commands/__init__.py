"""The researcher's commands. Each imports what it needs, so that `--help` is quick."""
