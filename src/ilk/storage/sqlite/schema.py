"""The database's format, as the migrations that lead to it."""

from sqlite3 import Connection

from ilk.storage.model_migration import model_to_version_1
from ilk.text.keys import canonical_key, checksum, text_key

APPLICATION_ID = 0x696C6B00  # "ilk"

# MIGRATIONS[n] takes format n to n + 1. A released one is never edited: append another.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE collections (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE,
            encoder TEXT NOT NULL,
            encoder_revision TEXT,
            fingerprint TEXT NOT NULL,
            settings TEXT NOT NULL,
            revision INTEGER NOT NULL,
            next_id INTEGER NOT NULL,
            fit TEXT NOT NULL,
            fitted_revision INTEGER NOT NULL,
            fitted_at TEXT NOT NULL
        )""",
        # A row is one version of an example, live from revision `born` until `died`.
        """CREATE TABLE examples (
            row INTEGER PRIMARY KEY,
            collection INTEGER NOT NULL,
            id TEXT NOT NULL,
            key INTEGER NOT NULL,
            born INTEGER NOT NULL,
            died INTEGER,
            labels TEXT NOT NULL,
            metadata TEXT NOT NULL,
            text TEXT NOT NULL
        )""",
        "CREATE INDEX examples_by_id ON examples (collection, id)",
        "CREATE INDEX examples_by_key ON examples (key, collection, labels)",
        "CREATE INDEX examples_by_birth ON examples (collection, born)",
        "CREATE INDEX examples_by_death ON examples (collection, died) WHERE died IS NOT NULL",
        """CREATE TABLE revisions (
            collection INTEGER NOT NULL,
            revision INTEGER NOT NULL,
            time TEXT NOT NULL,
            action TEXT NOT NULL,
            added INTEGER NOT NULL,
            changed INTEGER NOT NULL,
            removed INTEGER NOT NULL,
            note TEXT NOT NULL,
            undoes INTEGER,
            PRIMARY KEY (collection, revision)
        )""",
        """CREATE TABLE samples (
            collection INTEGER NOT NULL,
            key INTEGER NOT NULL,
            in_scope INTEGER NOT NULL,
            labels TEXT NOT NULL,
            text TEXT NOT NULL
        )""",
        "CREATE INDEX samples_by_key ON samples (key)",
        """CREATE TABLE vectors (
            key INTEGER NOT NULL,
            fingerprint TEXT NOT NULL,
            vector BLOB NOT NULL,
            UNIQUE (key, fingerprint)
        )""",
    ),
    (
        """CREATE TABLE encoders (
            fingerprint TEXT NOT NULL,
            start INTEGER NOT NULL,
            content BLOB NOT NULL,
            PRIMARY KEY (fingerprint, start)
        )""",
        # `token` is new with each save; `revision` and `fingerprint` are what it was fitted on.
        """CREATE TABLE models (
            collection INTEGER NOT NULL,
            name TEXT NOT NULL,
            token TEXT NOT NULL,
            revision INTEGER NOT NULL,
            fingerprint TEXT NOT NULL,
            content BLOB NOT NULL,
            PRIMARY KEY (collection, name)
        )""",
    ),
    (
        "ALTER TABLE examples ADD COLUMN canonical_key INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE examples ADD COLUMN checksum INTEGER",
        # A text that no longer has its key was damaged before, and gets no checksum.
        """UPDATE examples SET
            canonical_key = canonical_key(CAST(text AS BLOB)),
            checksum = iif(
                key = text_key(CAST(text AS BLOB)),
                checksum(CAST(key || id || labels || metadata || text AS BLOB)),
                NULL
            )""",
        "CREATE INDEX examples_by_canonical_key ON examples (canonical_key, collection)",
        "ALTER TABLE vectors ADD COLUMN checksum INTEGER",
        "UPDATE vectors SET checksum = checksum(vector)",
        "ALTER TABLE models ADD COLUMN checksum INTEGER",
        "UPDATE models SET checksum = checksum(content)",
        # The collection that `build --replace` put in this one's place.
        "ALTER TABLE collections ADD COLUMN replaced_by INTEGER",
        # Up to this revision, generated ids were plain numbers, which a file's ids can equal.
        """UPDATE collections SET settings = json_set(
            settings,
            '$.id_prefix', 'ilk-' || lower(hex(randomblob(3))) || '-',
            '$.numbered_until', revision
        )""",
    ),
    (
        # A model that fails its checksum is left as it is, so that it still fails.
        """UPDATE models SET content = model_to_version_1(content), checksum = NULL
            WHERE checksum = checksum(content)""",
        "UPDATE models SET checksum = checksum(content) WHERE checksum IS NULL",
    ),
    (
        # Each `learn` stores a whole sample under its revision. The latest one counts.
        """CREATE TABLE traffic (
            collection INTEGER NOT NULL,
            revision INTEGER NOT NULL,
            key INTEGER NOT NULL,
            text TEXT NOT NULL
        )""",
        "CREATE INDEX traffic_by_key ON traffic (key)",
        "CREATE INDEX traffic_by_collection ON traffic (collection)",
    ),
    (
        # `key`, `labels` and `text` are null unless the text waits to join the sample.
        """CREATE TABLE checks (
            collection INTEGER NOT NULL,
            place INTEGER NOT NULL,
            identity INTEGER NOT NULL,
            time TEXT NOT NULL,
            outcome TEXT,
            in_scope INTEGER NOT NULL,
            key INTEGER,
            labels TEXT,
            text TEXT,
            PRIMARY KEY (collection, place)
        )""",
        "CREATE INDEX checks_by_key ON checks (key)",
    ),
)


def migrate_once(connection: Connection, version: int) -> None:
    """From this format to the next. Call it inside a write transaction."""
    connection.create_function("checksum", 1, checksum)
    connection.create_function("model_to_version_1", 1, model_to_version_1)
    for key in (text_key, canonical_key):
        connection.create_function(
            key.__name__, 1, lambda text, key=key: key(text.decode(errors="replace"))
        )
    for statement in MIGRATIONS[version]:
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {version + 1}")
