"""A throwaway PostgreSQL server for tests.

`python -m tests.postgres COMMAND...` runs a command with CANDIDSCAN_TEST_POSTGRES_URL set to one.
"""

import os
import subprocess
import sys

from candidscan.experiments.benchmark.postgres import PG_CTL, running_cluster

__all__ = ["PG_CTL", "cluster"]


def cluster():
    return running_cluster(fsync="off", max_connections=300)


if __name__ == "__main__":
    with cluster() as running:
        environment = os.environ | {"CANDIDSCAN_TEST_POSTGRES_URL": running.url}
        sys.exit(subprocess.call(sys.argv[1:], env=environment))
