"""`ilk search`."""

from typing import Any

import click

from ilk import Collection
from ilk.commands.common import flags, views
from ilk.commands.common.terminal import show_json


@flags.collection_command
@click.argument("texts", metavar="TEXT...", nargs=-1, required=True)
@flags.k
@flags.metric
@flags.where
def search(collection: Collection, as_json: bool, **query: Any) -> None:
    """Find the examples nearest to each text.

    \b
    ilk search tickets "refund" -k 10 --where tenant=acme
    """
    results = collection.search(**query)
    if as_json:
        for result in results:
            show_json(result.to_dict())
    else:
        views.show_search(results, query["metric"])
