"""Rows in a file, as JSON Lines or Parquet, a few at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from sandbox.record import Record

Shape = str | list["Shape"] | dict[str, "Shape"]
"""A column's type: a scalar by Arrow's name for it, a list of one shape, or named fields."""

SCALARS = {str: "string", int: "int64", float: "float64", bool: "bool"}
ROWS_A_GROUP = 100


def shape_of(annotation: Any) -> Shape:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return "string"
    if origin is UnionType:
        return shape_of(next(each for each in arguments if each is not NoneType))
    if origin is list:
        return [shape_of(arguments[0])]
    if issubclass(annotation, Record):
        return {name: shape_of(each.annotation) for name, each in annotation.model_fields.items()}
    return SCALARS[annotation]


def json_lines(rows: Iterable[Record]) -> Iterator[str]:
    for row in rows:
        # Some readers take these for line ends. The others that they do are escaped already.
        text = row.model_dump_json()
        for character in "\x85\u2028\u2029":
            text = text.replace(character, f"\\u{ord(character):04x}")
        yield text + "\n"


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(lines)


def write_rows(path: Path, kind: type[Record], rows: Iterable[Record], *, parquet: bool) -> None:
    if parquet:
        _write_parquet(path, kind, iter(rows))
    else:
        write_lines(path, json_lines(rows))


def _write_parquet(path: Path, kind: type[Record], rows: Iterator[Record]) -> None:
    import pyarrow as pa  # type: ignore[import-untyped]
    import pyarrow.parquet as pq  # type: ignore[import-untyped]

    def arrow_type(shape: Shape) -> Any:
        if isinstance(shape, dict):
            return pa.struct({name: arrow_type(each) for name, each in shape.items()})
        if isinstance(shape, list):
            return pa.list_(arrow_type(shape[0]))
        return pa.type_for_alias(shape)

    schema = pa.schema(arrow_type(shape_of(kind)))
    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        while group := [row.model_dump() for row in islice(rows, ROWS_A_GROUP)]:
            writer.write_table(pa.Table.from_pylist(group, schema))
