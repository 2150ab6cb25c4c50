"""The `ilk` program, also run as `python -m ilk`."""

import os
import signal
import sys

SIGNAL_STATUS = 128  # plus the signal's number, as in a shell


def _replace_closed_streams() -> None:
    """Python makes a closed stream None. Input is then empty, output fails, and errors are lost."""
    for name, mode, access in (
        ("stdin", "r", os.O_RDONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))


def run() -> int:
    """SIGTERM and SIGHUP unwind as Ctrl-C does, so that temporary files are deleted."""
    stopped_by: int = signal.SIGINT

    def stop(number: int, frame: object) -> None:
        nonlocal stopped_by
        if not isinstance(sys.exception(), KeyboardInterrupt):  # a repeat must not cut it short
            stopped_by = number
            raise KeyboardInterrupt

    _replace_closed_streams()
    signal.signal(signal.SIGTERM, stop)
    # A hang-up counts as SIGTERM, which `serve` handles itself. Under `nohup` it stays ignored.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        from ilk.cli import INTERRUPTED, main  # a large part of a short command's time

        if (status := main()) != INTERRUPTED:
            return status
    except KeyboardInterrupt:
        sys.stderr.write("Stopped.\n")
    return SIGNAL_STATUS + stopped_by


if __name__ == "__main__":
    sys.exit(run())
