"""`ilk demo`."""

import shlex

from ilk import NONE, Example, Store
from ilk.commands.common import flags, views
from ilk.commands.common.inputs import read_examples
from ilk.commands.common.terminal import progress_bar, show, show_json
from ilk.data import SUPPORT_MESSAGES, off_topic_texts
from ilk.errors import plural
from ilk.io import ReadOptions

DEMO = "demo"
OFF_TOPIC_STEP = 8  # these of the bundled off-topic texts are examples of "none of these"
DEMO_TEXTS = (
    "I was charged twice this month",
    "my parcel still hasn't shown up",
    "can't get into my account",
    "What is the capital of France?",
)


@flags.store_command
def demo(store: Store, as_json: bool) -> None:
    """Build the bundled sample of support messages, classify, and search.

    The sample is model-written. It stays in the store as the collection `demo`.

    \b
    ilk demo
    """
    if DEMO not in store:
        examples = read_examples([str(SUPPORT_MESSAGES)], ReadOptions()).rows
        examples += [Example(text, (NONE,)) for text in off_topic_texts()[::OFF_TOPIC_STEP]]
        with progress_bar() as progress:
            store.build(DEMO, examples, progress=progress)
    collection = store[DEMO]
    predictions = collection.classify(DEMO_TEXTS, explain=as_json)
    if as_json:
        for prediction in predictions:
            show_json(prediction.to_dict())
        return
    summary = collection.summary()
    sizes = f"{plural(summary.examples, 'example')}, {plural(len(summary.labels), 'label')}"
    show(f"The collection {DEMO!r}: {sizes}.")
    show()
    show(f"$ ilk classify {DEMO} TEXT...")
    views.show_predictions([predictions])
    show()
    show(f"$ ilk search {DEMO} {shlex.quote(DEMO_TEXTS[0])} -k 3")
    views.show_search(collection.search(DEMO_TEXTS[:1], k=3), "cosine")
    show()
    show("Next, with the columns text and label: ilk build NAME FILE.csv")
