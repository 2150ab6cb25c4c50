"""A store as a folder: one SQLite file, and a file for each artifact."""
