"""Refits in the background, in a process of low priority.

There a refit neither holds the interpreter's lock against reads nor leaves its memory behind, and
it can be stopped at any moment. It commits whole, and every worker finds it at its next read.
"""

import asyncio
import json
import os
import sys
import warnings
from pathlib import Path

from filelock import FileLock

from ilk import IlkError, Store

LOCK = "refit.lock"
NICENESS = 10  # a tenth of a core that reads want too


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
        """Until cancelled."""
        while await self._asked.wait():
            names, self._due = list(self._due), {}
            self._asked.clear()
            command = (sys.executable, "-P", "-m", __name__, self._store, json.dumps(names))
            process = await asyncio.create_subprocess_exec(*command, start_new_session=True)
            try:
                await process.wait()
            except asyncio.CancelledError:
                process.kill()
                await process.wait()
                raise


def refit(folder: str, names: list[str]) -> None:
    """Workers take turns at the lock, so the later ones find that nothing is due."""
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    warnings.simplefilter("ignore")  # they may quote texts
    with FileLock(Path(folder, LOCK)):
        for name in names:
            try:
                Store(folder)[name].refit(if_due=True)
            except IlkError as error:
                print(f"Warning: the refit waits for the next edit: {error}", file=sys.stderr)


if __name__ == "__main__":
    refit(sys.argv[1], json.loads(sys.argv[2]))
