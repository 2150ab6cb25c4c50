"""What typos and the wrappings of mail cost, with default settings and with `raw`."""

import random
import string

from common import header, percent, read, row, run_parts

import ilk

TEXTS = 1_000
WRAPPINGS = {
    "Plain": "{}",
    "Reply": (
        "{}\n\nOn Tue, 3 Mar 2026 at 09:14, Support <help@example.com> wrote:\n"
        "> Your new card was sent today, and should arrive within a week.\n"
        "> You can activate it in the app."
    ),
    "Signature": "{}\n\nBest wishes,\nA. Customer\nHead of Payments | Example\n+44 20 7946 0000",
    "Disclaimer": (
        "{}\n\nThis message and its attachments are confidential, and meant only for the addressee."
        " If it has reached you by mistake, notify the sender and delete it. Any transfer or "
        "disclosure of its contents is prohibited."
    ),
    "HTML": '<html><style>p{{color:red}}</style><body><p class="a">{}</p>&nbsp;</body></html>',
    "Letter": (
        "Dear team,\n\nSorry to trouble you at the weekend. I looked through the help pages, but "
        "found nothing. {}\n\nIt matters a lot to me, so a quick reply would be welcome."
    ),
}


def with_typo(text, draw):
    """In one word of four letters or more, a letter is dropped, swapped, replaced or added."""
    words = text.split()
    if places := [place for place, word in enumerate(words) if len(word) > 3 and word.isalpha()]:
        word = words[place := draw.choice(places)]
        at, letter = draw.randrange(len(word) - 1), draw.choice(string.ascii_lowercase)
        one, other = word[at : at + 2]
        changed = draw.choice([other, other + one, letter + other, letter + one + other])
        words[place] = word[:at] + changed + word[at + 2 :]
    return " ".join(words)


def untidy(data, store):
    header("Set", *WRAPPINGS, "One typo")
    for name in ("banking77", "hwu64"):
        draw, rows = random.Random(0), list(zip(*read(data / name / "test.csv"), strict=True))
        texts, labels = zip(*draw.sample(rows, TEXTS), strict=True)
        asked = [list(map(wrapping.format, texts)) for wrapping in WRAPPINGS.values()]
        asked.append([with_typo(text, draw) for text in texts])
        for raw in (False, True):
            examples = read(data / name / "train.csv")
            collection = ilk.Store(store).build(name, *examples, raw=raw, replace=True)
            accuracies = (percent(collection.evaluate(each, labels).accuracy) for each in asked)
            row(f"{name}, `--raw`" if raw else name, *accuracies)


if __name__ == "__main__":
    run_parts(__doc__, untidy)
