"""`ilk learn`."""

import click

from ilk import Collection
from ilk.commands.common import flags, views
from ilk.commands.common.inputs import texts_of_files
from ilk.commands.common.terminal import progress_bar, reporting_change, show_facts, show_json
from ilk.io import ReadOptions
from ilk.reports.numbers import percent


@flags.collection_command
@click.argument("files", metavar="FILE...", nargs=-1)
@click.option("--forget", is_flag=True, help="Erase the stored traffic for good.")
@flags.reading()
def learn(
    collection: Collection, files: tuple[str, ...], forget: bool, read: ReadOptions, as_json: bool
) -> None:
    """Get more accurate and faster from unlabelled traffic. A sample of it is stored.

    \b
    ilk learn tickets last-month.csv
    ilk learn tickets --forget
    """
    if forget == bool(files):
        raise click.UsageError("Give either a FILE of traffic, or --forget.")
    with progress_bar() as progress:
        if forget:
            result = collection.forget(progress=progress)
        else:
            result = collection.learn(texts_of_files(files, read), progress=progress)
    with reporting_change():
        if as_json:
            show_json(result)
            return
        lane = f"from {percent(result.fast_lane_before)} to {percent(result.fast_lane_after)}"
        erased = [] if result.traffic else [("traffic", "erased")]
        show_facts([*erased, *views.traffic_facts(result.traffic), ("fast lane", lane)])
