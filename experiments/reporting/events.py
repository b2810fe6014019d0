"""TensorBoard's events: a run for each denoiser and condition, below one for what all share."""

import math
import re
import struct
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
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


def write_events(sections: Sequence[Section], rows: Sequence[Row], folder: Path) -> None:
    """`rows` are those of all sections, since TensorBoard has one HParams table."""
    values = {key: one for key, one in label_values(rows).items() if key not in ("bin", "metric")}
    varying = [key for key in values if key != "denoiser" and len(values[key]) > 1]
    sessions = list(grouped(rows, lambda row: tuple(map(row.labels.get, values))).values())
    labels = [{key: some[0].labels.get(key) for key in varying} for some in sessions]
    labels = [{key: value for key, value in one.items() if value is not None} for one in labels]
    names = [text(qualified(some[0].denoiser, one)) for some, one in zip(sessions, labels)]
    columns = {key: _column([one for one in values[key] if one is not None]) for key in values}

    shared = [*_images(sections), (0, _experiment(columns, rows))]
    for name, stem, members in zip(names, stems(names, r"\w .,=()+-"), sessions):
        own = members[0].labels
        settings = {text(key): columns[key][own[key]] for key in values if key in own}
        start = hparams.hparams_pb(settings, trial_id=name)
        _write(folder / stem, [(0, start), *_scalars(members)])
        frames = [row for row in members if _FRAME.fullmatch(row.bin)]
        for row in sorted(frames, key=_frame):
            shared.append((_frame(row), _scalar(f"{row.metric}/{name}", row.value)))
    _write(folder, shared)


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


def _scalars(rows: Sequence[Row]) -> Iterator[Entry]:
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
            tag = f"{metric}/by {family}" + (f" ×{scale}" if scale > 1 else "")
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
