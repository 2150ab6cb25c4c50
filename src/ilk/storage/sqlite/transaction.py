"""The SQL for collections' entries, vectors, fitted encoders and saved models."""

import hashlib
import json
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ilk.arrays import Ints
from ilk.config import BeforeTuning, Entry, RejectionPolicy, Settings
from ilk.encoders import Encoder, EncoderSpec, FittedEncoder, bare
from ilk.encoders.embeddings import Embeddings
from ilk.errors import StoreError
from ilk.storage.base import SavedModelInfo, Transaction
from ilk.storage.sqlite.connections import Connection
from ilk.storage.sqlite.examples import SqliteExampleTable
from ilk.text.keys import checksum
from ilk.text.preprocessing import AS_TYPED, Preprocessing

ENCODER_PART_BYTES = 64_000_000  # SQLite refuses a value of a gigabyte

_UNUSED_VECTOR = " AND ".join(
    f"NOT EXISTS (SELECT 1 FROM {table} AS user INDEXED BY {table}_by_key CROSS JOIN "
    "collections ON collections.id = user.collection WHERE user.key = vectors.key "
    "AND collections.fingerprint = vectors.fingerprint)"
    for table in ("checks", "examples", "samples", "traffic")
)


@dataclass(frozen=True)
class SqliteTransaction(Transaction):
    connection: Connection

    def table(self, entry: Entry) -> SqliteExampleTable:
        return SqliteExampleTable(self, entry, connection=self.connection)

    def entries(self, with_replaced: bool = False) -> list[Entry]:
        return self._entries("(? OR replaced_by IS NULL) ORDER BY name", with_replaced)

    def find(self, name: str) -> Entry | None:
        return next(iter(self._entries("name = ?", name)), None)

    def replaced(self, entry: Entry) -> list[Entry]:
        earlier = self._entries("replaced_by = ?", entry.id)
        return [*earlier, *self.replaced(earlier[0])] if earlier else []

    def _entries(self, condition: str, value: object) -> list[Entry]:
        rows = self.connection.execute(f"SELECT * FROM collections WHERE {condition}", [value])
        columns = [column[0] for column in rows.description]
        file_id = self.connection.file_id
        return [_from_row(dict(zip(columns, row, strict=True)), file_id) for row in rows]

    def save(self, entry: Entry) -> Entry:
        row = _to_row(entry)
        cursor = self.connection.execute(
            f"INSERT OR REPLACE INTO collections ({', '.join(row)}) "
            f"VALUES ({', '.join('?' * len(row))})",
            list(row.values()),
        )
        return replace(entry, id=cursor.lastrowid or entry.id, store_id=self.connection.file_id)

    def set_aside(self, entry: Entry, successor: Entry) -> None:
        # Users' names are stripped, so none ends in a space.
        self.save(replace(entry, name=f"{entry.name} as it was at revision {entry.revision} "))
        statement = "UPDATE collections SET replaced_by = ? WHERE id = ?"
        self.connection.execute(statement, [successor.id, entry.id])

    def delete(self, entry: Entry) -> None:
        self.connection.execute("DELETE FROM collections WHERE id = ?", [entry.id])
        for table in ("checks", "examples", "revisions", "samples", "traffic", "models"):
            self.connection.execute(f"DELETE FROM {table} WHERE collection = ?", [entry.id])

    def vectors(self, fingerprint: str, keys: Ints) -> dict[int, bytes]:
        rows = self.connection.execute(
            "SELECT key, CAST(vector AS BLOB), checksum FROM vectors "
            "WHERE key IN (SELECT value FROM json_each(?)) AND fingerprint = ?",
            [json.dumps(keys.tolist()), fingerprint],
        )
        return {key: vector if checksum(vector) == stored else b"" for key, vector, stored in rows}

    def save_vectors(self, fingerprint: str, embeddings: Embeddings) -> None:
        self.connection.executemany(
            "INSERT OR IGNORE INTO vectors (vector, checksum, key, fingerprint) "
            "VALUES (?, ?, ?, ?)",
            _vector_rows(fingerprint, embeddings),
        )

    def repair_vectors(self, fingerprint: str, embeddings: Embeddings) -> None:
        self.connection.executemany(
            "UPDATE vectors SET vector = ?, checksum = ? WHERE key = ? AND fingerprint = ?",
            _vector_rows(fingerprint, embeddings),
        )

    def release_vectors(
        self, keys: Iterable[int] | None = None, fingerprint: str | None = None
    ) -> None:
        statement = f"DELETE FROM vectors WHERE {_UNUSED_VECTOR}"
        if keys is None:
            self.connection.execute(statement)
            return
        self.connection.executemany(
            f"{statement} AND key = ? AND fingerprint = coalesce(?, fingerprint)",
            ((key, fingerprint) for key in keys),
        )

    def encoder_archive(self, spec: EncoderSpec) -> bytes:
        query = "SELECT content FROM encoders WHERE fingerprint = ? ORDER BY start"
        fingerprint = spec.bare.fingerprint
        content = b"".join(part for (part,) in self.connection.execute(query, [fingerprint]))
        if not hashlib.sha256(content).hexdigest().startswith(fingerprint):
            raise StoreError(
                f"the store's encoder {spec.name} is damaged or has just been replaced; "
                "try again, or move the collection to another with `ilk reembed`"
            )
        return content

    def save_encoder(self, encoder: Encoder) -> None:
        encoder = bare(encoder)
        fingerprint = encoder.spec.fingerprint
        if isinstance(encoder, FittedEncoder) and fingerprint not in self._stored_encoders():
            for start in range(0, len(encoder.archive), ENCODER_PART_BYTES):
                part = memoryview(encoder.archive)[start : start + ENCODER_PART_BYTES]
                self.connection.execute(
                    "INSERT INTO encoders VALUES (?, ?, ?)", [fingerprint, start, part]
                )

    def release_encoders(self) -> None:
        entries = self.entries(with_replaced=True)
        used = [entry.encoder for entry in entries]
        used += [old.encoder for entry in entries for old in entry.tunings.values()]
        unused = self._stored_encoders() - {spec.bare.fingerprint for spec in used}
        self.connection.executemany("DELETE FROM encoders WHERE fingerprint = ?", zip(unused))

    def _stored_encoders(self) -> set[str]:
        return {found for (found,) in self.connection.execute("SELECT fingerprint FROM encoders")}

    def saved_models(self, entry: Entry) -> dict[str, SavedModelInfo]:
        rows = self.connection.execute(
            "SELECT name, token, revision, fingerprint FROM models WHERE collection = ? "
            "ORDER BY name",
            [entry.id],
        )
        return {name: SavedModelInfo(*fields) for name, *fields in rows}

    def model_content(self, entry: Entry, name: str) -> bytes:
        query = "SELECT content, checksum FROM models WHERE collection = ? AND name = ?"
        content, stored = self.connection.execute(query, [entry.id, name]).fetchone()
        return bytes(content) if checksum(content) == stored else b""

    def save_model(self, entry: Entry, name: str, content: bytes) -> None:
        token, fingerprint = secrets.token_hex(12), entry.encoder.fingerprint
        self.connection.execute(
            "INSERT OR REPLACE INTO models VALUES (?, ?, ?, ?, ?, ?, ?)",
            [entry.id, name, token, entry.revision, fingerprint, content, checksum(content)],
        )

    def delete_models(self, entry: Entry) -> None:
        self.connection.execute("DELETE FROM models WHERE collection = ?", [entry.id])


def _vector_rows(fingerprint: str, embeddings: Embeddings) -> Iterator[tuple[object, ...]]:
    vectors = embeddings.vectors.astype("<f4", copy=False)
    for key, vector in zip(embeddings.keys.tolist(), vectors, strict=True):
        yield vector.data, checksum(vector.data), key, fingerprint


# The keys in the next two functions are the stored format. Renaming a field must not change them.


def _to_row(entry: Entry) -> dict[str, object]:
    policy, preprocessing = entry.settings.policy, entry.encoder.preprocessing
    settings = {
        "multi_label": entry.settings.multi_label,
        "separator": entry.settings.separator,
        "group": entry.settings.group,
        "policy": {
            "keep": policy.keep,
            "precision": policy.precision,
            "threshold": policy.threshold,
            "balance": policy.balance,
            "min_probability": policy.min_probability,
            "recalls": dict(policy.recalls),
        },
        "raw": entry.settings.raw,
        "max_tokens": entry.settings.max_tokens,
        # Only `reembed` changes it, which forgets the tunings. So it is theirs too.
        "preprocessing": [preprocessing.clean, preprocessing.max_tokens, preprocessing.template],
        "labels_closed": entry.labels_closed,
        "id_prefix": entry.id_prefix,
        "numbered_until": entry.numbered_until,
        "tunings": [
            [at, [old.encoder.name, old.encoder.revision, old.encoder.fingerprint], old.threshold]
            for at, old in entry.tunings.items()
        ],
    }
    return {
        "id": entry.id or None,
        "name": entry.name,
        "encoder": entry.encoder.name,
        "encoder_revision": entry.encoder.revision,
        "fingerprint": entry.encoder.fingerprint,
        "settings": json.dumps(settings),
        "revision": entry.revision,
        "next_id": entry.next_id,
        "fit": entry.fit,
        "fitted_revision": entry.fitted_revision,
        "fitted_at": entry.fitted_at,
    }


def _from_row(row: dict[str, Any], store_id: int) -> Entry:
    settings = json.loads(row["settings"])
    policy = settings["policy"]
    preprocessing = AS_TYPED
    if stored := settings.get("preprocessing"):
        clean, max_tokens, template = stored
        preprocessing = Preprocessing(clean, max_tokens, None if template is None else (*template,))
    encoder = row["encoder"], row["encoder_revision"], row["fingerprint"]
    return Entry(
        encoder=EncoderSpec(*encoder, preprocessing),
        settings=Settings(
            multi_label=settings["multi_label"],
            separator=settings["separator"],
            group=settings["group"],
            raw=settings.get("raw", False),
            max_tokens=settings.get("max_tokens", "auto"),
            policy=RejectionPolicy(
                keep=policy["keep"],
                precision=policy["precision"],
                threshold=policy["threshold"],
                balance=policy["balance"],
                min_probability=policy.get("min_probability"),
                recalls=tuple(policy.get("recalls", {}).items()),
            ),
        ),
        name=row["name"],
        id=row["id"],
        store_id=store_id,
        revision=row["revision"],
        fit=row["fit"],
        fitted_revision=row["fitted_revision"],
        fitted_at=row["fitted_at"],
        labels_closed=settings.get("labels_closed", False),
        id_prefix=settings["id_prefix"],
        next_id=row["next_id"],
        numbered_until=settings.get("numbered_until", 0),
        tunings={
            at: BeforeTuning(EncoderSpec(name, revision, fingerprint, preprocessing), threshold)
            for at, (name, revision, fingerprint), threshold in settings.get("tunings", ())
        },
    )
