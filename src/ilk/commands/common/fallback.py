"""The options of `classify` that name a fallback function."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

import click

from ilk import options
from ilk.commands.common import flags
from ilk.errors import quote


def _function(name: str) -> Any:
    """The current folder is searched last, so that no file in it can hide an installed module."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's code
        raise click.UsageError(
            f"Cannot load the fallback {quote(name)} ({error}); give MODULE:FUNCTION."
        ) from None


def _arguments(function: str | None, learn: bool, check: bool) -> dict[str, Any]:
    if function is None and (learn or check):
        raise click.UsageError("--learn and --check need --fallback.")
    if function is None:
        return {}
    return {"fallback": _function(function), "learn": learn, "check": check}


deferring = flags.bundle(
    "fallback",
    _arguments,
    function=click.option(
        "--fallback",
        "function",
        metavar="MODULE:FUNCTION",
        help="A Python function that labels each rejected text.",
    ),
    learn=flags.flag(options.LEARN),
    check=flags.flag(options.CHECK),
)
