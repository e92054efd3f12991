"""Running a daemon to its end."""

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from so101d.daemon.jobs import Jobs


def drive(jobs: "Jobs", log_json: bool = False) -> None:
    """Prints the timing summary if the arm was engaged, and after a dry run the targets."""
    daemon = jobs.daemon
    try:
        daemon.run(log_json)
    finally:
        if daemon.state.source:
            try:
                print(daemon.figures.summary(), flush=True)
                if daemon.ranges:
                    print(daemon.ranges.summary(), flush=True)
            except OSError:
                # The terminal has hung up, which must not turn a clean stop into a failure.
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
