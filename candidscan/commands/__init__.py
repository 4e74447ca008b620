"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

from candidscan.data.process import silence_libraries

silence_libraries()
