"""Small files for the tests of the reader, in the working folder."""

from pathlib import Path

import openpyxl

from ilk.io import ReadOptions, open_table


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def workbook(*sheets):
    book = openpyxl.Workbook()
    for number, cells in enumerate(sheets):
        sheet = book.create_sheet(f"page {number}")
        for row in cells:
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def rows(name, **options):
    with open_table(name, ReadOptions(**options)) as table:
        return list(table)


def pairs(name, **options):
    return [(row.text, row.labels) for row in rows(name, **options)]


def texts(name, **options):
    return [row.text for row in rows(name, **options)]
