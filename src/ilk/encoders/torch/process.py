"""An object that lives in a Python process of its own, which is where ilk runs torch.

faiss and torch each bundle OpenMP, and on macOS the two crash in one process. `multiprocessing`
would not do: its children import the caller's main module, and with it faiss.
"""

import os
import pickle
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from ilk.parallel import ProcessLock

Subject = TypeVar("Subject")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

PROGRAM = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "  # the parent handles Ctrl-C
    f"from {__name__} import serve; serve()"
)


class TorchProcess(Generic[Subject]):
    """Holds `create()`. The process starts when it is needed, also after a crash or a `fork`."""

    def __init__(self, create: Callable[[], Subject]) -> None:
        self._create = create
        self._lock = ProcessLock()
        self._children: dict[int, subprocess.Popen[bytes]] = {}  # by the id of their parent
        weakref.finalize(self, _stop, self._children)

    def call(
        self,
        function: Callable[Concatenate[Subject, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """`function(subject, ...)`, one call at a time. An interrupted call ends the process."""
        with self._lock:
            child = self._children.get(os.getpid())
            if child is None or child.poll() is not None:
                child = self._start()
            assert child.stdin
            assert child.stdout
            try:
                pickle.dump((self._create, function, args, kwargs), child.stdin)
                child.stdin.flush()
                error, result = pickle.load(child.stdout)
            except BaseException as failure:
                self.close()
                if isinstance(failure, (EOFError, OSError, pickle.UnpicklingError)):
                    raise RuntimeError(f"torch's process {_ending(child.returncode)}") from failure
                raise
        if error:
            raise RuntimeError(error)
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        _stop(self._children)

    def _start(self) -> "subprocess.Popen[bytes]":
        self.close()
        self._children[os.getpid()] = child = subprocess.Popen(
            [sys.executable, "-P", "-c", PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        return child


def _stop(children: "dict[int, subprocess.Popen[bytes]]") -> None:
    if child := children.pop(os.getpid(), None):
        with suppress(OSError), child:  # leaving it closes the pipes, and waits
            child.kill()


def _ending(status: int) -> str:
    return f"ended: {signal.strsignal(-status)}" if status < 0 else f"ended with status {status}"


def serve() -> None:
    """The child's side. It ends when its parent does."""
    sys.modules["faiss"] = None  # type: ignore[assignment]  # importing it now fails
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that what a library prints cannot get among the replies
    subject: Any = None
    reply: tuple[str | None, Any]
    with suppress(EOFError, BrokenPipeError), replies:
        while True:
            create, function, args, kwargs = pickle.load(sys.stdin.buffer)
            try:
                subject = create() if subject is None else subject
                reply = None, function(subject, *args, **kwargs)
            except Exception as error:  # as text, since unpickling it could import torch
                reply = f"{type(error).__name__}: {error}", None
            pickle.dump(reply, replies)
            replies.flush()
