"""Refits in the background, in a process of low priority.

There a refit neither holds the interpreter's lock against reads nor leaves its memory behind, and
it can be stopped at any moment. It commits whole, and every worker finds it at its next read.
"""

import asyncio
import contextlib
import json
import logging
import os
import subprocess
import sys
import warnings
from pathlib import Path

from filelock import FileLock

from ilk import IlkError, NotFoundError, Store
from ilk.errors import quote

LOCK = "refit.lock"
NICENESS = 10  # a tenth of a core that reads want too
POLL_SECONDS = 0.2
FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 1, 600

log = logging.getLogger("uvicorn.error")


class Refitter:
    """One refit at a time, and one more if edits asked again meanwhile."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._due: dict[str, None] = {}
        self._asked = asyncio.Event()

    def ask(self, name: str) -> None:
        self._due[name] = None
        self._asked.set()

    async def run(self) -> None:
        """Until cancelled. A refit that fails is tried again, ever less often."""
        pause = FIRST_RETRY_SECONDS
        while await self._asked.wait():
            names, self._due = list(self._due), {}
            self._asked.clear()
            try:
                await self._refit(names)
                pause = FIRST_RETRY_SECONDS
            except (OSError, subprocess.SubprocessError) as error:
                log.warning("A refit failed, and is tried again in %d s: %s", pause, error)
                with contextlib.suppress(TimeoutError):  # or sooner, if an edit asks
                    await asyncio.wait_for(self._asked.wait(), pause)
                pause = min(2 * pause, MAX_RETRY_SECONDS)
                for name in names:
                    self.ask(name)

    async def _refit(self, names: list[str]) -> None:
        # Not asyncio's subprocess: uvloop's forks the whole server on the event loop, and the loop
        # that several workers use on Windows has none.
        command = (sys.executable, "-P", "-m", __name__, str(self._store), json.dumps(names))
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as process:
            try:
                while process.poll() is None:
                    await asyncio.sleep(POLL_SECONDS)
            finally:
                process.kill()
        if process.returncode:
            raise subprocess.SubprocessError(f"its exit status was {process.returncode}")


def refit(folder: str, names: list[str]) -> int:
    """Workers take turns at the lock, so the later ones find that nothing is due."""
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    warnings.simplefilter("ignore")  # they may quote texts
    status = 0
    with FileLock(Path(folder, LOCK)):
        for name in names:
            try:
                with contextlib.suppress(NotFoundError):  # it was dropped
                    Store(folder)[name].refit(if_due=True)
            except IlkError as error:
                print(f"Warning: cannot refit {quote(name)}: {error}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(refit(sys.argv[1], json.loads(sys.argv[2])))
