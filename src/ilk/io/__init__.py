"""Read the files that users bring, and write results that read back the same."""

from ilk.io.batch import Batch
from ilk.io.options import ReadOptions
from ilk.io.table import Row, Table, Texts, open_table
from ilk.io.writer import open_writer

__all__ = ["Batch", "ReadOptions", "Row", "Table", "Texts", "open_table", "open_writer"]
