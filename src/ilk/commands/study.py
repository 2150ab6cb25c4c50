"""`ilk study`."""

from typing import Any

import click

from ilk import Store
from ilk.commands.common import flags, views
from ilk.commands.common.terminal import progress_bar, show, show_json
from ilk.studies import STUDIES, run_study


@flags.store_command
@click.argument("name", type=click.Choice(list(STUDIES)))
@click.option("--data", metavar="DIR", required=True, help="The study's folder, or its parent.")
@click.option("--quick", is_flag=True, help="A sample of the data, in a minute or two.")
@click.option("--epochs", type=int, help="mbti: how long Model 2 trains. The study's: 50.")
@click.option("--length", type=int, metavar="WORDS", help="mbti: how much of a text Model 2 reads.")
@flags.report
def study(store: Store, name: str, as_json: bool, **choices: Any) -> None:
    """Reproduce one of the three studies that ilk grew from, and keep its classifiers.

    \b
    ilk study freud --data data --quick
    ilk study mbti --data data --epochs 50 --length 500 --report mbti.html
    """
    with progress_bar() as progress:
        found = run_study(store, name, progress=progress, **choices)
    if as_json:
        show_json(found.to_dict())
        return
    for experiment, result in found.experiments.items():
        click.secho(f"== {experiment}", bold=True)
        views.show_comparison(result)
        show()
    for note in found.notes:
        show(note)
    for collection, models in found.collections.items():
        saved = f", with the saved models {', '.join(models)}" if models else ""
        show(f"Left the collection {collection}{saved}.")
    show(f"Headline: {found.headline.value:.3f}, the {found.headline.meaning}.")
