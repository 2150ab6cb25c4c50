"""Read the files that users bring, and write results that read back the same."""

from ilk.pipelines.files.options import ReadOptions
from ilk.pipelines.files.table import Row, Table, open_table
from ilk.pipelines.files.writer import open_writer

__all__ = ["ReadOptions", "Row", "Table", "open_table", "open_writer"]
