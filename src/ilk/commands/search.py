"""`ilk search`."""

import click

from ilk import Store
from ilk.commands.common import flags, views
from ilk.commands.common.terminal import show_json
from ilk.records import Metric


@click.command()
@flags.name
@click.argument("texts", metavar="TEXT...", nargs=-1, required=True)
@flags.k
@flags.metric
@flags.where
@flags.store
@flags.as_json
def search(
    store: Store,
    name: str,
    texts: tuple[str, ...],
    k: int,
    metric: Metric,
    where: dict[str, list[str]] | None,
    as_json: bool,
) -> None:
    """Find the examples nearest to each text.

    \b
    ilk search tickets "refund" -k 10 --where tenant=acme
    """
    results = store[name].search(texts, k, metric=metric, where=where)
    if as_json:
        for result in results:
            show_json(result.to_dict())
    else:
        views.show_search(results, metric)
