"""The SQL for a collection's examples, log and calibration sample."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ilk.config import CalibrationSample, Check
from ilk.errors import StoreError, parameter, quote, warn
from ilk.records import Example, Page, Revision
from ilk.storage.base import ExampleTable, ExampleVersion
from ilk.storage.sqlite.connections import Connection
from ilk.text.keys import canonical_key, canonical_keys, checksum, text_key, text_keys

_LIVE = "born <= :revision AND (died IS NULL OR died > :revision)"
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@functools.lru_cache(maxsize=4096)
def _labels(stored: str) -> tuple[str, ...]:
    return tuple(json.loads(stored))


def _metadata(stored: str) -> Any:
    return {} if stored == "{}" else json.loads(stored)


def _checksum(key: int, identity: str, labels: str, metadata: str, text: str) -> int:
    return checksum(f"{key}{identity}{labels}{metadata}{text}".encode())


def _examples(versions: Iterable[ExampleVersion]) -> list[Example]:
    return [version.example for version in versions]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SqliteExampleTable(ExampleTable):
    connection: Connection

    def _run(self, statement: str, **values: Any) -> Iterator[Any]:
        scope = {"collection": self.entry.id, "revision": self.entry.revision}
        return self.connection.execute(statement, scope | values)

    def _select(self, index: str | None, condition: str, **values: Any) -> Iterator[ExampleVersion]:
        # With no statistics, SQLite could take any index that starts with the collection.
        way = f"INDEXED BY examples_by_{index}" if index else "NOT INDEXED"
        rows = self._run(
            f"SELECT row, key, born, died, id, labels, metadata, text, checksum "
            f"FROM examples {way} WHERE collection = :collection AND {condition}",
            **values,
        )
        for row, key, born, died, identity, labels, metadata, text, expected in rows:
            if _checksum(key, identity, labels, metadata, text) == expected:
                example = Example(text, _labels(labels), identity, _metadata(metadata))
                yield ExampleVersion(row, key, born, died, example)
            elif self.damage == "keep":
                yield ExampleVersion(row, key, born, died, Example(str(text), (), identity))
            else:
                self._report_damage(f"example {quote(identity)}", "purge it and add it again")

    def _report_damage(self, what: str, remedy: str) -> None:
        problem = f"{what} of {quote(self.entry.name)} is damaged; {remedy}, or restore a backup"
        if self.damage == "raise":
            raise StoreError(problem)
        warn(problem)

    def all(self) -> list[Example]:
        first_version = (
            "SELECT min(row) FROM examples AS versions INDEXED BY examples_by_id "
            "WHERE versions.collection = :collection AND versions.id = examples.id"
        )
        return _examples(self._select("birth", f"{_LIVE} ORDER BY ({first_version})"))

    def page(self, label: str | None, containing: str, offset: int, limit: int) -> Page:
        self.connection.create_function("casefold", 1, str.casefold, deterministic=True)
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
        return Page(total, _examples(found), self.entry.revision)

    def has_more_than(self, count: int) -> bool:
        rows = self._run(
            "SELECT 1 FROM examples INDEXED BY examples_by_birth "
            f"WHERE collection = :collection AND {_LIVE} LIMIT 1 OFFSET :count",
            count=count,
        )
        return bool(list(rows))

    def with_id(self, identity: str) -> Example | None:
        found = _examples(self._select("id", f"id = :id AND {_LIVE}", id=identity))
        return found[0] if found else None

    def with_key(self, key: int) -> Iterator[Example]:
        versions = self._select("key", f"key = :key AND {_LIVE} ORDER BY labels, row", key=key)
        return (version.example for version in versions)

    def copies(self, text: str) -> list[Example]:
        return _examples(self._same_text(text, _LIVE))

    def versions_of_text(self, text: str) -> list[ExampleVersion]:
        return self._same_text(text, "true")

    def _same_text(self, text: str, condition: str) -> list[ExampleVersion]:
        column, key = (
            ("key", text_key)
            if self.entry.encoder.is_precomputed
            else ("canonical_key", canonical_key)
        )
        return list(self._select(column, f"{column} = :key AND {condition}", key=key(text)))

    def versions(self, identity: str) -> list[ExampleVersion]:
        return list(self._select("id", "id = :id ORDER BY row", id=identity))

    def born_after(self, revision: int) -> Iterator[ExampleVersion]:
        return self._select("birth", "born > :after AND born <= :revision", after=revision)

    def died_after(self, revision: int) -> Iterator[ExampleVersion]:
        return self._select("death", "died > :after AND died <= :revision", after=revision)

    def rows_changed_after(self, revision: int) -> int:
        ((count,),) = self._run(
            "SELECT total(added + 2 * changed + removed) FROM revisions "
            "WHERE collection = :collection AND revision > :after AND revision <= :revision",
            after=revision,
        )
        return int(count)

    def at(self, rows: Sequence[int]) -> list[Example]:
        wanted = "row IN (SELECT value FROM json_each(:rows))"
        return _examples(self._select(None, wanted, rows=json.dumps(rows)))

    def label_sets(self) -> list[tuple[tuple[str, ...], int]]:
        rows = self._run(
            f"SELECT labels, count(*) FROM examples WHERE collection = :collection AND {_LIVE} "
            "GROUP BY labels"
        )
        return [(_labels(labels), count) for labels, count in rows]

    def write(self, before: Sequence[Example], after: Sequence[Example]) -> None:
        collection, revision = self.entry.id, self.entry.revision
        self.connection.executemany(
            "UPDATE examples INDEXED BY examples_by_id SET died = ? "
            "WHERE collection = ? AND id = ? AND died IS NULL",
            ((revision, collection, example.id) for example in before),
        )

        def row(example: Example, key: int, canonical_key: int) -> tuple[object, ...]:
            labels, metadata = _to_json(example.labels), _to_json(example.metadata)
            content = key, example.id or "", labels, metadata, example.text
            return collection, revision, canonical_key, *content, _checksum(*content)

        texts = [example.text for example in after]
        self.connection.executemany(
            "INSERT INTO examples "
            "(collection, born, canonical_key, key, id, labels, metadata, text, checksum) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            map(row, after, text_keys(texts).tolist(), canonical_keys(texts).tolist()),
        )

    def add_to_log(self, *lines: Revision) -> None:
        for line in lines:
            counts = line.added, line.changed, line.removed
            values = line.revision, line.time, line.action, *counts, line.note, line.undoes
            self.connection.execute(
                "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", [self.entry.id, *values]
            )

    def log(self) -> list[Revision]:
        rows = self._run(
            "SELECT * FROM revisions WHERE collection = :collection ORDER BY revision DESC"
        )
        return [Revision(*row[1:]) for row in rows]

    def erase(self, rows: Iterable[int]) -> None:
        self.connection.executemany(
            "DELETE FROM examples WHERE row = ? AND collection = ? AND died <= ?",
            ((row, self.entry.id, self.entry.revision) for row in rows),
        )

    def keys(self) -> list[int]:
        rows = self._run(
            "SELECT key FROM examples WHERE collection = :collection "
            "UNION SELECT key FROM checks WHERE collection = :collection AND key IS NOT NULL "
            "UNION SELECT key FROM samples WHERE collection = :collection "
            "UNION SELECT key FROM traffic WHERE collection = :collection"
        )
        return [key for (key,) in rows]

    def checks(self) -> list[Check]:
        rows = self._run(
            "SELECT identity, time, outcome, in_scope, key, labels, text FROM checks "
            "WHERE collection = :collection ORDER BY place"
        )
        return [
            Check(identity, time, outcome, text and Example(text, _labels(labels)), bool(in_scope))
            for identity, time, outcome, in_scope, key, labels, text in rows
            if text is None or key == text_key(text)
        ]

    def set_checks(self, checks: Sequence[Check]) -> None:
        def row(place: int, check: Check) -> tuple[object, ...]:
            known = self.entry.id, place, check.key, check.time, check.outcome, check.in_scope
            if (example := check.example) is None:
                return *known, None, None, None
            return *known, text_key(example.text), _to_json(example.labels), example.text

        self._run("DELETE FROM checks WHERE collection = :collection")
        self.connection.executemany(
            "INSERT INTO checks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (row(place, check) for place, check in enumerate(checks)),
        )

    def stored_sample(self) -> CalibrationSample:
        in_scope, out_of_scope = [], []
        for key, inside, text, labels in self._run(
            "SELECT key, in_scope, text, labels FROM samples WHERE collection = :collection "
            "ORDER BY key, labels"
        ):
            if key != text_key(text) and self.damage != "keep":
                self._report_damage(
                    "the calibration sample", f"run `calibrate` with {parameter('reset', True)}"
                )
            elif inside:
                in_scope.append(Example(text, _labels(labels)))
            else:
                out_of_scope.append(text)
        return CalibrationSample(in_scope, out_of_scope)

    def traffic_samples(self) -> dict[int, list[str]]:
        samples: dict[int, list[str]] = {}
        for revision, key, text in self._run(
            "SELECT revision, key, text FROM traffic WHERE collection = :collection "
            "ORDER BY revision, key"
        ):
            if key == text_key(text):  # a damaged text is only one guess fewer
                samples.setdefault(revision, []).append(text)
        return samples

    def set_traffic_samples(self, samples: Mapping[int, Sequence[str]]) -> None:
        self._run("DELETE FROM traffic WHERE collection = :collection")
        for revision, texts in samples.items():
            rows = zip(text_keys(texts).tolist(), texts, strict=True)
            self.connection.executemany(
                "INSERT INTO traffic VALUES (?, ?, ?, ?)",
                ((self.entry.id, revision, key, text) for key, text in rows),
            )

    def set_sample(self, sample: CalibrationSample) -> None:
        self._run("DELETE FROM samples WHERE collection = :collection")
        keys = text_keys(sample.texts).tolist()
        rows = [(1, _to_json(example.labels), example.text) for example in sample.in_scope]
        rows += [(0, "[]", text) for text in sample.out_of_scope]
        self.connection.executemany(
            "INSERT INTO samples VALUES (?, ?, ?, ?, ?)",
            ((self.entry.id, key, *row) for key, row in zip(keys, rows, strict=True)),
        )
