"""`ilk serve`."""

import functools
import os

import click

from ilk import Store
from ilk.commands.common import flags
from ilk.commands.common.terminal import say
from ilk.errors import missing_extra, plural
from ilk.limits import TEXT_CHARACTERS
from ilk.server.settings import EDIT_KEY, READ_KEY, Limits, Settings


def _limit(flag: str, field: str, about: str, maximum: int | None = None) -> flags.Decorator:
    default = getattr(Limits, field)
    about = f"{about} Default: {default:,}."
    return click.option(
        flag, field, type=click.IntRange(1, maximum), default=default, metavar="N", help=about
    )


@functools.partial(flags.store_command, json=False)
@click.option("--host", default="127.0.0.1", show_default=True, help=f"Others need {EDIT_KEY}.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks one."
)
@click.option(
    "--workers",
    type=click.IntRange(1),
    default=Settings.workers,
    show_default=True,
    help="Processes.",
)
@click.option("--read-only", is_flag=True, help="Refuse every edit.")
@flags.bundle(
    "limits",
    Limits,
    body_bytes=_limit("--max-body", "body_bytes", "Bytes in a request."),
    texts=_limit("--max-texts", "texts", "Texts in a request."),
    text_characters=_limit(
        "--max-characters", "text_characters", "Characters in a text.", TEXT_CHARACTERS
    ),
    tokens=_limit("--max-tokens", "tokens", "Estimated tokens in a request's texts."),
    reply_bytes=_limit("--max-reply", "reply_bytes", "Bytes in a reply."),
    queue=_limit("--queue", "queue", "Requests of one kind that a worker holds at once."),
)
def serve(
    store: Store, host: str, port: int, workers: int, read_only: bool, limits: Limits
) -> None:
    """Serve the store's collections over HTTP, with a console for the browser at /.

    With ILK_API_KEY set, requests must carry it as a bearer token. ILK_READ_KEY is a second key,
    which cannot edit.

    \b
    ilk serve
    ILK_API_KEY=... ilk serve --host 0.0.0.0 --workers 4
    """
    edit_key, read_key = (os.environ.get(name, "").strip() for name in (EDIT_KEY, READ_KEY))
    settings = Settings(store.path, limits, workers, read_only, edit_key, read_key)
    try:
        from ilk.server import run
    except ImportError as error:
        raise missing_extra("`ilk serve`", "serve") from error
    what = f"{plural(len(store.names()), 'collection')} of {store.path}"
    run.serve(host, port, settings, lambda address: say(f"Serving {what} at {address}"))
