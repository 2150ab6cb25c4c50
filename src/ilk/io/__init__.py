"""Read the files that users bring, and write results that read back the same."""

from ilk.io.options import ReadOptions
from ilk.io.table import Row, Table, open_table
from ilk.io.writer import open_writer

__all__ = ["ReadOptions", "Row", "Table", "open_table", "open_writer"]
