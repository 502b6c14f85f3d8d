"""The files of scored rows: JSONL or Parquet, one for each batch."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from steelyard.core import strict_json
from steelyard.core.batch import BASELINE, RESPONSE, Batch
from steelyard.core.errors import JobError
from steelyard.core.scores import Failure, Scores
from steelyard.core.values import Row, as_label
from steelyard.storage.location import Location

# A model's reply, and so an explanation or a generated field, may hold half an emoji.
_encode = strict_json.encode
_ROW_KEYS = {"id", "input", "scores"}
_PARQUET_TEXT_DETAILS = ("label", "explanation")


def row_dicts(batch: Batch) -> list[Row]:
    """A batch as output rows."""
    rows = []
    for index, (row_id, row) in enumerate(zip(batch.ids, batch.rows, strict=True)):
        generated = {"generated": _generated(batch, index)} if batch.generated else {}
        scores = {name: _score(scores, index) for name, scores in batch.scores.items()}
        rows.append({"id": row_id, "input": row, **generated, "scores": scores})
    return rows


def _score(scores: Scores, index: int) -> dict[str, Any]:
    value = float(scores.values[index])
    return {"value": None if math.isnan(value) else value, **_beside_value(scores, index)}


def _beside_value(scores: Scores, index: int) -> Mapping[str, Any]:
    if index in scores.failures:
        return {"failure": msgspec.to_builtins(scores.failures[index])}
    return {"skipped": True} if index in scores.skipped else scores.details.get(index, {})


def _generated(batch: Batch, index: int) -> Row:
    generated: Row = {}
    for generator, column in batch.generated.items():
        made = column[index]
        if isinstance(made, Failure):
            key = "baseline_failure" if generator == BASELINE else "failure"
            made = {key: msgspec.to_builtins(made)}
        generated |= made if generator in (RESPONSE, BASELINE) else {generator: made}
    return generated


def encode_jsonl(batch: Batch) -> bytes:
    """A batch as JSON Lines. It equals `row_dicts`, but is built by columns for speed."""
    if not len(batch):
        return b""
    columns = [list(map(_encode, batch.ids)), batch.lines or list(map(_encode, batch.rows))]
    line = b'{"id":%b,"input":%b,'
    if batch.generated:
        columns.append([_encode(_generated(batch, index)) for index in range(len(batch))])
        line += b'"generated":%b,'
    columns += map(_score_cells, batch.scores.values())
    names = (_encode(name).replace(b"%", b"%%") for name in batch.scores)
    line += b'"scores":{' + b",".join(name + b':{"value":%b}' for name in names) + b"}}\n"
    return b"".join(map(line.__mod__, zip(*columns, strict=True)))


def _score_cells(scores: Scores) -> list[bytes]:
    cells = _encode(scores.values.tolist())[1:-1].split(b",")
    for index in scores.failures.keys() | scores.details.keys() | scores.skipped:
        if beside := _beside_value(scores, index):
            cells[index] += b"," + _encode(beside)[1:-1]
    return cells


def encode_parquet(batch: Batch) -> bytes:
    """A batch as Parquet. All parts share a schema, so what varies by row is JSON text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = {
        "id": pa.array(map(as_label, batch.ids), pa.string()),
        "input": pa.array(batch.lines or map(_encode, batch.rows), pa.string()),
    }
    if batch.generated:
        generated = (_encode(_generated(batch, index)) for index in range(len(batch)))
        columns["generated"] = pa.array(generated, pa.string())
    if batch.scores:
        structs = [_score_structs(scores) for scores in batch.scores.values()]
        columns["scores"] = pa.StructArray.from_arrays(structs, list(batch.scores))
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, compression="zstd")
    return file.getvalue()


def _score_structs(scores: Scores) -> Any:
    import pyarrow as pa

    types = dict.fromkeys((*_PARQUET_TEXT_DETAILS, "details"), pa.string())
    types["failure"] = pa.struct({"kind": pa.string(), "message": pa.string()})
    cells: dict[str, list[Any]] = {name: [None] * len(scores.values) for name in types}
    for index in scores.failures.keys() | scores.details.keys() | scores.skipped:
        others = msgspec.json.decode(_encode(_beside_value(scores, index)))
        cells["failure"][index] = others.pop("failure", None)
        for name in _PARQUET_TEXT_DETAILS:
            if isinstance(others.get(name), str):
                cells[name][index] = others.pop(name)
        cells["details"][index] = _encode(others) if others else None
    arrays = [pa.array(cells[name], types[name]) for name in types]
    values = pa.array(scores.values, from_pandas=True)
    return pa.StructArray.from_arrays([values, *arrays], ["value", *types])


def read_part(location: Location, only: Sequence[int] | None = None) -> list[Row]:
    """The output rows in one file, the same from either format but that Parquet's ids are text."""
    try:
        rows = _decode(location, only)
    except (ValueError, IndexError) as error:
        raise JobError(f"{location} is damaged: {error}") from error
    if not all(row.keys() >= _ROW_KEYS for row in rows):
        raise JobError(f"{location} is damaged: a row lacks its id, input or scores.")
    return rows


def _decode(location: Location, only: Sequence[int] | None) -> list[Row]:
    data = location.read()
    if not location.name.endswith(".parquet"):
        if only is not None:
            data = b"\n".join(map(data.split(b"\n").__getitem__, only))
        return msgspec.json.Decoder(Row).decode_lines(data)
    import pyarrow.parquet as pq

    table = pq.read_table(io.BytesIO(data))
    rows: list[Row] = (table if only is None else table.take(only)).to_pylist()
    for row in rows:
        for key in row.keys() & {"input", "generated"}:
            row[key] = msgspec.json.decode(row[key])
        for name, stored in row.setdefault("scores", {}).items():
            details = msgspec.json.decode(stored.pop("details") or "{}")
            kept = {k: v for k, v in stored.items() if v is not None or k == "value"}
            row["scores"][name] = kept | details
    return rows
