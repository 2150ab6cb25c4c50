"""A collection's examples at any revision, its log, and its calibration sample."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any

from ilk.index.keys import text_keys
from ilk.records import Example, Page, Revision

_LIVE = "born <= :revision AND (died IS NULL OR died > :revision)"
as_stored_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class Sample:
    """Texts that the user gave to calibrate on. They are never anyone's neighbor."""

    in_scope: Sequence[Example] = ()
    out_of_scope: Sequence[str] = ()

    @property
    def texts(self) -> list[str]:
        return [*(example.text for example in self.in_scope), *self.out_of_scope]


@functools.lru_cache(maxsize=4096)
def _labels(stored: str) -> tuple[str, ...]:
    return tuple(json.loads(stored))


def _metadata(stored: str) -> Any:
    return {} if stored == "{}" else json.loads(stored)


class ExampleTable:
    """One collection as it stood at one revision. Use it inside a transaction."""

    def __init__(self, connection: Connection, collection: int, revision: int) -> None:
        self._connection = connection
        self._scope = {"collection": collection, "revision": revision}

    def _run(self, statement: str, **values: Any) -> Iterator[Any]:
        return self._connection.execute(statement, self._scope | values)

    def _select(self, index: str | None, condition: str, **values: Any) -> Iterator[Example]:
        # With no statistics, SQLite could take any index that starts with the collection.
        way = f"INDEXED BY examples_by_{index}" if index else "NOT INDEXED"
        rows = self._run(
            f"SELECT text, labels, id, metadata FROM examples {way} "
            f"WHERE collection = :collection AND {condition}",
            **values,
        )
        for text, labels, identity, metadata in rows:
            yield Example(text, _labels(labels), identity, _metadata(metadata))

    def all(self) -> list[Example]:
        """In the order in which their ids were first stored."""
        first_version = (
            "SELECT min(row) FROM examples AS versions INDEXED BY examples_by_id "
            "WHERE versions.collection = :collection AND versions.id = examples.id"
        )
        return list(self._select("birth", f"{_LIVE} ORDER BY ({first_version})"))

    def page(self, label: str | None, containing: str, offset: int, limit: int) -> Page:
        """The latest edited first."""
        self._connection.create_function("casefold", 1, str.casefold, deterministic=True)
        condition, values = _LIVE, {"label": label, "part": containing.casefold()}
        if label is not None:
            condition += " AND EXISTS (SELECT 1 FROM json_each(labels) WHERE value = :label)"
        if containing:
            condition += " AND instr(casefold(text), :part)"
        ((total,),) = self._run(
            f"SELECT count(*) FROM examples WHERE collection = :collection AND {condition}",
            **values,
        )
        part = f"ORDER BY born DESC, row DESC LIMIT {min(limit, total)} OFFSET {min(offset, total)}"
        found = self._select("birth", f"{condition} {part}", **values)
        return Page(total, list(found), self._scope["revision"])

    def has_more_than(self, count: int) -> bool:
        return bool(list(self._select("birth", f"{_LIVE} LIMIT 1 OFFSET :count", count=count)))

    def with_id(self, identity: str) -> Example | None:
        found = list(self._select("id", f"id = :id AND {_LIVE}", id=identity))
        return found[0] if found else None

    def with_key(self, key: int) -> Iterator[Example]:
        """Every copy of one text, by label and then by age."""
        return self._select("key", f"key = :key AND {_LIVE} ORDER BY labels, row", key=key)

    def versions(self, identity: str) -> list[Example]:
        """Everything that this id has ever been."""
        return list(self._select("id", "id = :id", id=identity))

    def history(self) -> list[Example]:
        """Every version of every example."""
        return self.born(0, self._scope["revision"])

    def has_held(self, key: int) -> bool:
        """Whether a text is an example, was one, or is in the sample."""
        sampled = "SELECT 1 FROM samples WHERE collection = :collection AND key = :key"
        return any([*self._select("key", "key = :key", key=key), *self._run(sampled, key=key)])

    def born(self, after: int, until: int) -> list[Example]:
        return list(self._select("birth", "born > :low AND born <= :high", low=after, high=until))

    def died(self, after: int, until: int) -> list[Example]:
        return list(self._select("death", "died > :low AND died <= :high", low=after, high=until))

    def at(self, rows: Sequence[int]) -> list[Example]:
        wanted = "row IN (SELECT value FROM json_each(:rows))"
        return list(self._select(None, wanted, rows=json.dumps(rows)))

    def outlines(self, after: int, with_metadata: bool) -> Iterator[tuple[list[int], Example]]:
        """The versions born since a revision: row, key and birth, and the example with no text."""
        rows = self._run(
            "SELECT row, key, born, labels, iif(:with_metadata, metadata, '{}') "
            "FROM examples INDEXED BY examples_by_birth "
            "WHERE collection = :collection AND born > :low AND born <= :revision",
            low=after,
            with_metadata=with_metadata,
        )
        for *numbers, labels, metadata in rows:
            yield numbers, Example("", _labels(labels), None, _metadata(metadata))

    def dead_rows(self) -> list[int]:
        rows = self._run(
            "SELECT row FROM examples INDEXED BY examples_by_death "
            "WHERE collection = :collection AND died <= :revision"
        )
        return [row for (row,) in rows]

    def label_sets(self) -> list[tuple[tuple[str, ...], int]]:
        """Each combination of labels, with its number of examples."""
        rows = self._run(
            f"SELECT labels, count(*) FROM examples WHERE collection = :collection AND {_LIVE} "
            "GROUP BY labels"
        )
        return [(_labels(labels), count) for labels, count in rows]

    def write(self, entry: Revision, before: Iterable[Example], after: Sequence[Example]) -> None:
        """Make this revision, in which the `after` examples take the place of the `before` ones."""
        collection, revision = self._scope.values()
        self._connection.executemany(
            "UPDATE examples INDEXED BY examples_by_id SET died = ? "
            "WHERE collection = ? AND id = ? AND died IS NULL",
            ((revision, collection, example.id) for example in before),
        )
        keys = text_keys(example.text for example in after).tolist()
        self._connection.executemany(
            "INSERT INTO examples VALUES (NULL, ?, ?, ?, ?, NULL, ?, ?, ?)",
            (
                (
                    collection,
                    e.id,
                    key,
                    revision,
                    as_stored_json(e.labels),
                    as_stored_json(e.metadata),
                    e.text,
                )
                for e, key in zip(after, keys, strict=True)
            ),
        )
        self._connection.execute(
            "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [collection, *dataclasses.astuple(entry)],
        )

    def log(self) -> list[Revision]:
        """Newest first."""
        rows = self._run(
            "SELECT * FROM revisions WHERE collection = :collection ORDER BY revision DESC"
        )
        return [Revision(*row[1:]) for row in rows]

    def erase(self, ids: Iterable[str], keys: Iterable[int]) -> None:
        """Delete every version of these ids, and these texts from the history and the sample."""
        here = "collection = :collection"
        for identity in ids:
            self._run(f"DELETE FROM examples WHERE {here} AND id = :id", id=identity)
        for key in keys:
            self._run(
                "DELETE FROM examples INDEXED BY examples_by_key "
                f"WHERE {here} AND key = :key AND died IS NOT NULL",
                key=key,
            )
            self._run(f"DELETE FROM samples WHERE {here} AND key = :key", key=key)

    def keys(self) -> list[int]:
        """Of every text that the collection holds, in its history and sample too."""
        rows = self._run(
            "SELECT key FROM examples WHERE collection = :collection "
            "UNION SELECT key FROM samples WHERE collection = :collection"
        )
        return [key for (key,) in rows]

    def contents(self) -> list[tuple[str, str]]:
        """Each place that holds a user's words, and those words as they are stored."""
        places = self._run(
            "SELECT iif(died IS NULL, 'example ', 'the history of example ') || id, "
            "text || char(0) || labels || metadata FROM examples WHERE collection = :collection "
            "UNION ALL SELECT 'the calibration sample', text FROM samples "
            "WHERE collection = :collection "
            "UNION ALL SELECT 'the log', note FROM revisions WHERE collection = :collection"
        )
        return list(places)

    def sample(self) -> Sample:
        rows = list(
            self._run(
                "SELECT in_scope, text, labels FROM samples WHERE collection = :collection "
                "ORDER BY key, labels"
            )
        )
        return Sample(
            [Example(text, _labels(labels)) for inside, text, labels in rows if inside],
            [text for inside, text, _ in rows if not inside],
        )

    def set_sample(self, sample: Sample) -> None:
        self._run("DELETE FROM samples WHERE collection = :collection")
        keys = text_keys(sample.texts).tolist()
        rows = [(1, as_stored_json(example.labels), example.text) for example in sample.in_scope]
        rows += [(0, "[]", text) for text in sample.out_of_scope]
        self._connection.executemany(
            "INSERT INTO samples VALUES (?, ?, ?, ?, ?)",
            ((self._scope["collection"], key, *row) for key, row in zip(keys, rows, strict=True)),
        )
