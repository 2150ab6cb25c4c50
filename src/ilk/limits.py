"""The stated limits. Past one, ilk refuses before it does any work."""

TEXT_CHARACTERS = 1_000_000
NAME_CHARACTERS = 500  # of a label, an id or a collection's name
METADATA_DEPTH = 64
LABELS = 2_000
NEIGHBORS = 1_000
