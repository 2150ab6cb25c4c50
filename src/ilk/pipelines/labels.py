"""The labels that an edit creates, and closing a collection to new ones."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from ilk.errors import InputError, quote
from ilk.label_warnings import near_spellings
from ilk.pipelines.changes import Change
from ilk.records import NONE
from ilk.runtime.handle import Handle


@dataclass(frozen=True)
class NewLabel:
    """A label that an edit creates. `near` are the others that are spelled nearly alike."""

    label: str
    near: tuple[str, ...]

    def __str__(self) -> str:
        hint = f" (spelled nearly like {', '.join(map(quote, self.near))})" if self.near else ""
        return f"{quote(self.label)}{hint}"


def new_labels(change: Change, known: Collection[str], closed: bool) -> tuple[NewLabel, ...]:
    """A `closed` collection refuses them, except from an undo, or a rename of whole labels."""
    created = sorted({label for e in change.after for label in e.labels}.difference(known, [NONE]))
    others = sorted({*known, *created}.difference(change.renames)) if created else []
    found = tuple(map(NewLabel, created, near_spellings(created, others)))
    if found and closed and change.undoes is None and not change.renames:
        raise InputError(
            f"the collection's labels are closed, and it has no label {found[0]}; "
            "give one that it has, or first run `ilk labels NAME --open`"
        )
    return found


def set_closed(handle: Handle, closed: bool) -> None:
    with handle.storage.writing() as transaction:
        transaction.save(replace(handle.entry(transaction), labels_closed=closed))
