"""The `ilk` command: its entry point, and how failures reach a person."""

import importlib
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import click

import ilk
from ilk.commands.common.flags import STORE_HELP, as_flag
from ilk.commands.common.terminal import discard_output, say
from ilk.errors import IlkError, IlkWarning, spelling_parameters

VERBS = (
    "add",
    "audit",
    "backup",
    "build",
    "calibrate",
    "classify",
    "compare",
    "correct",
    "demo",
    "discover",
    "drop",
    "evaluate",
    "export",
    "feedback",
    "info",
    "labels",
    "learn",
    "list",
    "log",
    "reembed",
    "refit",
    "relabel",
    "remove",
    "search",
    "serve",
    "study",
    "sync",
    "tune",
    "undo",
)
"""The commands. Each is the function of that name, in the module of that name in `commands/`."""

INTERRUPTED = 130
BROKEN_PIPE = 141


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(ilk.__version__, prog_name="ilk")
@click.option("--store", metavar="DIR", help=STORE_HELP)
@click.pass_context
def cli(context: click.Context, store: str | None) -> None:
    """Label text by its likeness to examples.

    \b
    ilk build tickets tickets.csv
    ilk classify tickets "I was charged twice"
    """
    context.obj = store


def _expand_home(path: str) -> str:
    return path if os.path.lexists(path) else os.path.expanduser(path)  # noqa: PTH111


def _add(command: click.Command) -> None:
    """Whatever the help calls a FILE or a DIR may start with `~`, which not every shell expands."""
    for parameter in command.params:
        if re.search(r"\b(FILE|DIR)\b", parameter.metavar or parameter.human_readable_name):
            parameter.type = click.types.convert_type(_expand_home)
    cli.add_command(command)


for verb in VERBS:
    _add(getattr(importlib.import_module(f"ilk.commands.{verb}"), verb))


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    say(f"Warning: {message}")


def main(arguments: Sequence[str] | None = None) -> int:
    """A user's mistake is one line on standard error and a non-zero exit, never a traceback."""
    with warnings.catch_warnings(), spelling_parameters(as_flag):
        warnings.simplefilter("always", IlkWarning)
        warnings.showwarning = _show_warning
        try:
            # On Windows, click would expand `*`, `~` and `$NAME` in every argument, texts too.
            status = cli.main(arguments, "ilk", standalone_mode=False, windows_expand_args=False)
            sys.stdout.flush()
            return int(status or 0)
        except click.exceptions.NoArgsIsHelpError as error:
            click.echo(error.format_message())
            return 0
        except click.UsageError as error:
            command = error.ctx.command_path if error.ctx else "ilk"
            say(f"Error: {' '.join(error.format_message().split())} See `{command} --help`.")
            return error.exit_code
        except click.Abort:
            say("Stopped.")
            return INTERRUPTED
        except BrokenPipeError:  # the reader left, as `head` does
            return BROKEN_PIPE
        except OSError as error:
            what = error.filename or "the output"
            say(f"Error: cannot use {what} ({error.strerror}); check the path and the free space")
            return 1
        except IlkError as error:
            say(f"Error: {error}")
            return 1
        finally:
            try:
                sys.stdout.flush()
            except OSError:
                discard_output(sys.stdout)
