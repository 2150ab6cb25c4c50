"""Traffic replayed with feedback, and with a fallback: the tables in docs/feedback.md."""

import random

from common import header, percent, read, row, run_parts

import ilk
from ilk.parallel import batches
from ilk.pipelines.quality import WINDOW

BATCH = 100
OTHER_PROJECTS = ("nlbse_react", "nlbse_tensorflow", "nlbse_bitcoin")


def feedback(data, store):
    """corefx's later issues in order, and then other projects' issues, which have no label here.

    People check a random half of the answers, and report every other wrong one as a correction.
    The truth is the figure over all the traffic that the window spans.
    """
    issues = ilk.Store(store).build("corefx", *read(data / "corefx_issues/train.csv"), replace=True)
    issues.calibrate(precision=0.95)
    traffic = list(zip(*read(data / "corefx_issues/test.csv"), strict=True))
    foreign = [text for name in OTHER_PROJECTS for text in read(data / name / "test.csv")[0]]
    chance = random.Random(0)
    traffic += [(text, None) for text in chance.sample(foreign, len(traffic))]

    header("Texts", "Checks", "Precision", "True", "Answered", "True")
    history, checks, covered = [], [], [[], []]
    for batch in batches(traffic, BATCH // 2):
        decided = []
        for answer, (_, label) in zip(issues.classify(t for t, _ in batch), batch, strict=True):
            if checked := chance.random() < 0.5:
                checks.append(len(history))
            if checked or answer.label not in (None, label):
                decided.append((answer, label, checked))
            history.append(None if answer.rejected else answer.label == label)
        answers, labels, checked = zip(*decided, strict=True)
        now = issues.feedback(answers, labels, checked=checked).quality
        span = history[checks[-WINDOW] if len(checks) > WINDOW else 0 :]
        answered = [right for right in span if right is not None]
        pairs = (now.precision, _mean(answered)), (now.answered, len(answered) / len(span))
        for (share, truth), hits in zip(pairs, covered, strict=True):
            hits += [share.low <= truth <= share.high] if share else []
        if len(history) % (2 * BATCH) == 0:
            cells = (cell for share, truth in pairs for cell in (_shown(share), percent(truth)))
            row(f"{len(history):,}", now.checked, *cells)
    for name, hits in zip(("precision", "share answered"), covered, strict=True):
        print(f"{sum(hits)} of {len(hits)} intervals cover the true {name}.")


def _shown(share):
    return share and f"{percent(share.value)} ({percent(share.low)} to {percent(share.high)})"


def fallback(data, store):
    """banking77's other training texts in random order, with their true labels as the fallback."""
    texts, labels = read(data / "banking77/train_10shot.csv")
    truth = dict(zip(*read(data / "banking77/train.csv"), strict=True))
    traffic = sorted(truth.keys() - set(texts))
    random.Random(0).shuffle(traffic)
    header("Checks", "Texts", "Deferred", "Asked, with checks", "Precision", "Examples")
    for check in (False, True):
        bank = ilk.Store(store).build("banking77", texts, labels, replace=True)
        bank.calibrate(precision=0.97)
        print(f"At first: {percent(_mean(p.rejected for p in bank.classify(traffic[:9_000])))}")
        for number, part in enumerate(batches(traffic[:9_000], 1_000), 1):
            answers = [
                answer
                for batch in batches(part, BATCH)
                for answer in bank.classify(batch, fallback=truth.get, learn=True, check=check)
            ]
            figures = (
                _mean(each.from_fallback for each in answers),
                _mean(each.from_fallback or (check and each.due_for_check) for each in answers),
                _mean(each.label == truth[each.text] for each in answers if not each.from_fallback),
            )
            row("yes" if check else "no", f"{number},000", *map(percent, figures), f"{len(bank):,}")


def _mean(values):
    values = list(values)
    return sum(values) / len(values) if values else None


if __name__ == "__main__":
    run_parts(__doc__, feedback, fallback)
