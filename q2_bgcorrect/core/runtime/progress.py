"""Progress lines. The command line shows them under --verbose and logs them otherwise."""

import sys
import time

QUIET_SECONDS = 2.0


class Progress:
    """Reports on long work at most every couple of seconds, so that quick work stays silent."""

    def __init__(self, task: str) -> None:
        self.task = task
        self._last = time.monotonic()

    def update(self, status: str) -> None:
        now = time.monotonic()
        if now - self._last >= QUIET_SECONDS:
            self._last = now
            announce(f"{self.task}: {status}")


def announce(stage: str) -> None:
    """Name a stage of a job that has several, however quick the last one was."""
    print(stage, file=sys.stderr, flush=True)
