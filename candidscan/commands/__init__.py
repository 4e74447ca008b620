"""The researcher's commands. Each imports what it needs, so that `--help` is quick."""

from candidscan.data.process import silence_libraries

silence_libraries()
