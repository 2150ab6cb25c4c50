"""The stated limits. Past one, ilk refuses before it does any work."""

TEXT_CHARACTERS = 1_000_000
NAME_CHARACTERS = 500  # of a label, an id or a collection's name
METADATA_DEPTH = 64
LABELS = 2_000
NEIGHBORS = 1_000
LINE_CHARACTERS = 30_000_000  # of a file: room for a text and its metadata, both escaped as JSON
DOCUMENT_CHARACTERS = 250_000_000  # of gzip data or a pipe, in a format that is loaded whole
