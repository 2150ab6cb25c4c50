"""Read Parquet, through its optional library."""

import json
from collections.abc import Iterator
from typing import Any

from ilk.errors import InputError, missing_extra
from ilk.io.batch import RECORDS_PER_BATCH, Batch
from ilk.io.cells import jsonable
from ilk.io.header import Header
from ilk.io.labels import class_name
from ilk.io.options import column_key
from ilk.io.source import Records, Source, reading_binary

_ISO_MICROSECONDS = len("2024-01-02T03:04:05.678901")


def read_parquet(source: Source) -> Records:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise missing_extra("Reading Parquet", "parquet") from error
    with reading_binary(source.name, "Parquet"):
        file = pyarrow.parquet.ParquetFile(source.seekable())
        names, class_names = file.schema_arrow.names, _class_names(file.schema_arrow.metadata or {})
    header = Header(names)
    done, total = 0, file.metadata.num_rows

    def cells(name: str, column: Any) -> Any:
        values = _values(column)
        try:
            return _named(values, class_names[name]) if name in class_names else values
        except InputError as error:
            raise InputError(f"{source.name}, column {name!r}: {error}") from None

    def batches() -> Iterator[Batch]:
        nonlocal done
        with reading_binary(source.name, "Parquet"):
            for batch in file.iter_batches(RECORDS_PER_BATCH, use_threads=False):
                lines = range(done + 1, (done := done + batch.num_rows) + 1)
                yield Batch(lines, header.named(list(map(cells, names, batch.columns))))

    classes = [name for name in header.columns if name in class_names]
    has_label = "label" in map(column_key, header.columns)
    return Records(
        header.columns,
        batches(),
        lambda: done / total if total else 1.0,
        label_column=classes[0] if len(classes) == 1 and not has_label else None,
        repeated=header.repeated,
    )


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """By column, the names of each `ClassLabel` of a Hugging Face data set."""
    info = json.loads(metadata.get(b"huggingface", "{}")).get("info") or {}
    found = {}
    for column, feature in (info.get("features") or {}).items():
        # A list of classes is `[feature]`, or a `Sequence` or `List` with the key "feature".
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            found[column] = feature.get("names")
    return {column: names for column, names in found.items() if names}


def _named(value: Any, names: list[str]) -> Any:
    """Class numbers as names. The metadata can outlive a change of the column to other values."""
    if isinstance(value, list):
        return [_named(item, names) for item in value]
    return class_name(value, names) if type(value) is int else value


def _values(column: Any) -> list[Any]:
    """As JSON's types. Python's times end at microseconds, so pyarrow needs pandas for more."""
    import pyarrow

    kind = column.type
    if pyarrow.types.is_string(kind) or pyarrow.types.is_large_string(kind):
        return list(column.to_pylist())
    if pyarrow.types.is_timestamp(kind) and kind.unit == "ns":
        counts = column.cast("int64").to_pylist()
        rounded = pyarrow.array([n and n // 1000 for n in counts], _in_microseconds(kind))
        return list(map(_with_nanoseconds, rounded.to_pylist(), counts))
    if (coarser := _in_microseconds(kind)) != kind:
        column = column.cast(coarser, safe=False)
    return list(map(jsonable, column.to_pylist()))


def _with_nanoseconds(time: Any, nanoseconds: int | None) -> Any:
    if not nanoseconds or not nanoseconds % 1000:
        return jsonable(time)
    text = time.isoformat(timespec="microseconds")
    return f"{text[:_ISO_MICROSECONDS]}{nanoseconds % 1000:03}{text[_ISO_MICROSECONDS:]}"


def _in_microseconds(kind: Any) -> Any:
    """The Arrow type, with microseconds wherever it has nanoseconds."""
    import pyarrow

    def inner(field: Any) -> Any:
        return field.with_type(_in_microseconds(field.type))

    match kind:
        case pyarrow.TimestampType(unit="ns"):
            return pyarrow.timestamp("us", kind.tz)
        case pyarrow.Time64Type(unit="ns"):
            return pyarrow.time64("us")
        case pyarrow.DurationType(unit="ns"):
            return pyarrow.duration("us")
        case pyarrow.MapType():
            return pyarrow.map_(inner(kind.key_field), inner(kind.item_field))
        case pyarrow.ListType() | pyarrow.LargeListType() | pyarrow.FixedSizeListType():
            return pyarrow.large_list(inner(kind.value_field))
        case pyarrow.StructType():
            return pyarrow.struct(list(map(inner, kind)))
    return kind
