"""TensorBoard's events: a run for each denoiser and condition, below one for what all share."""

import math
import re
import struct
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2 as hparams

from stillray.experiments.reporting.names import (
    grouped,
    is_number,
    label_values,
    qualified,
    stems,
    text,
)
from stillray.experiments.reporting.pictures import png_size
from stillray.experiments.reporting.sections import Section
from stillray.experiments.results import Row, Value

Entry = tuple[int, Summary]
"""A step, and what is logged at it."""

_FRAME = re.compile(r"frame_\d+")
_COLUMNS_SHOWN = 5  # by the HParams table at first, so beyond them constant ones are left out


def write_events(sections: Sequence[Section], rows: Sequence[Row], folder: Path) -> None:
    """`rows` are those of all sections, since TensorBoard has one HParams table."""
    tabled = [row for row in rows if not _is_on_axis(row)] or rows
    keys = [key for key in label_values(tabled) if key not in ("bin", "metric")]
    values = {key: one for key, one in label_values(rows).items() if key in keys}
    varying = [key for key in keys if key != "denoiser" and values[key][1:]]
    sessions = list(grouped(rows, lambda row: tuple(map(row.labels.get, keys))).values())
    names = [text(qualified(some[0].denoiser, _among(some[0], varying))) for some in sessions]
    shown = keys if len(keys) <= _COLUMNS_SHOWN else ["denoiser", *varying]
    columns = {key: _column([one for one in values[key] if one is not None]) for key in shown}

    shared = [*_images(sections), *([(0, _experiment(columns, rows))] if rows else [])]
    for name, stem, members in zip(names, stems(names, r"\w .,=()+-"), sessions):
        own = _among(members[0], shown)
        start = hparams.hparams_pb({text(k): columns[k][own[k]] for k in own}, trial_id=name)
        entries = [(0, start)]
        # A key that only curves have goes in their tags, so that no line of the table is empty.
        for suffix, some in grouped(members, partial(_suffix, keys=keys)).items():
            entries += _scalars(some, suffix)
            for row in sorted((row for row in some if _FRAME.fullmatch(row.bin)), key=_frame):
                shared.append((_frame(row), _scalar(f"{row.metric}/{name}{suffix}", row.value)))
        _write(folder / stem, entries)
    _write(folder, shared)


def _among(row: Row, keys: Sequence[str]) -> dict[str, Value]:
    return {key: value for key, value in row.labels.items() if key in keys}


def _suffix(row: Row, keys: Sequence[str]) -> str:
    return qualified("", {key: value for key, value in row.condition.items() if key not in keys})


def _frame(row: Row) -> int:
    return int(row.bin.removeprefix("frame_")[:18])


def _column(values: list[Value]) -> dict[Value, Any]:
    """Each value as the table holds it: a column has one type."""
    is_numeric = all(is_number(one) and math.isfinite(float(one)) for one in values)
    return {one: float(one) if is_numeric else text(one) for one in values}


def _experiment(columns: dict[str, dict[Value, Any]], rows: Sequence[Row]) -> Summary:
    domains = [
        hparams.HParam(text(key), hparams.Discrete(set(column.values())))
        for key, column in columns.items()
    ]
    tags = dict.fromkeys(text(f"{row.metric}/{row.bin}") for row in rows if not _is_on_axis(row))
    return hparams.hparams_config_pb(domains, [hparams.Metric(tag) for tag in tags])


def _is_on_axis(row: Row) -> bool:
    return row.at is not None and abs(row.at) < 1e12


def _scalars(rows: Sequence[Row], suffix: str) -> Iterator[Entry]:
    """One session's. Bins on an axis make a curve, named for what their names share."""
    for row in rows:
        if not _is_on_axis(row):
            yield 0, _scalar(f"{row.metric}/{row.bin}", row.value)
    for metric, some in grouped(filter(_is_on_axis, rows), lambda row: row.metric).items():
        curves = grouped(some, lambda row: re.sub(r"[\W\d_]+", " ", row.bin).strip() or "bin")
        if len({row.at for row in some}) == len(some):
            curves = {max(curves, key=lambda family: len(curves[family])): some}
        for family, curve in curves.items():
            points = sorted((float(row.at or 0), row.value) for row in curve)
            scale = _whole_scale([at for at, _ in points])
            tag = f"{metric}/by {family}" + (f" ×{scale}" if scale > 1 else "") + suffix
            yield from ((round(at * scale), _scalar(tag, value)) for at, value in points)


def _whole_scale(places: Sequence[float]) -> int:
    """Steps are whole numbers: the power of ten that makes these so, or nearly."""
    scales = (10**power for power in range(3))
    return next((s for s in scales if all(round(at * s, 6) % 1 == 0 for at in places)), 1000)


def _scalar(tag: str, value: float) -> Summary:
    return Summary(value=[Summary.Value(tag=text(tag), simple_value=value)])


def _images(sections: Sequence[Section]) -> Iterator[Entry]:
    tags: Counter[str] = Counter()
    for section in sections:
        prefix = f"{section.results.study} " if len(sections) > 1 else ""
        images = [(f"figures/{one.plot.chart.name}", one.png) for one in section.drawings]
        for gallery in section.results.galleries:
            images += [(f"{gallery.title}/{one.label}", one.png) for one in gallery.pictures]
        for name, png in images:
            tags[tag := text(prefix + name)] += 1
            width, height = png_size(png)
            image = Summary.Image(width=width, height=height, encoded_image_string=png)
            tag += f" ({tags[tag]})" if tags[tag] > 1 else ""
            yield 0, Summary(value=[Summary.Value(tag=tag, image=image)])


def _write(folder: Path, entries: Iterable[Entry]) -> None:
    """A TFRecord file. TensorBoard's own writer sums every byte of a picture in Python."""
    now = time.time()
    events = [Event(wall_time=now, file_version="brain.Event:2")]
    events += [Event(wall_time=now, step=step, summary=summary) for step, summary in entries]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"events.out.tfevents.{int(now)}.stillray").open("wb") as stream:
        for event in events:
            record = event.SerializeToString()
            for part in (struct.pack("<Q", len(record)), record):
                stream.write(part + _masked_checksum(part))


def _masked_checksum(part: bytes) -> bytes:
    checksum = google_crc32c.value(part)
    return struct.pack("<I", ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF)
