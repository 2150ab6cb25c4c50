"""The `ilk` program, also run as `python -m ilk`."""

import sys


def run() -> int:
    try:
        from ilk.cli import main  # a large part of a short command's time

        return main()
    except KeyboardInterrupt:
        sys.stderr.write("Stopped.\n")
        return 130


if __name__ == "__main__":
    sys.exit(run())
