"""A pixel's probe on the terminal and in files."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stillray.experiments.reporting.spreadsheets import write_csv
from stillray.render.integrators.probe import Probe

PROBE_FILES = ("probe.json", "probe.csv")
_CHANNELS = ("red", "green", "blue")
_FAINT = 1e-3  # of the direct light


def write_probe(found: Probe, folder: Path) -> None:
    """All of it as JSON, and its lights as CSV."""
    everything, lights = (folder / name for name in PROBE_FILES)
    everything.write_text(json.dumps(asdict(found), indent=1), encoding="utf-8")
    header = ["light", "share", "state", "passed", "obstacle", *_CHANNELS]
    rows = [
        [one.name, one.share, one.state, one.passed, one.obstacle, *one.light, *one.unshadowed]
        for one in found.lights
    ]
    write_csv(lights, [[*header, *(f"unshadowed_{name}" for name in _CHANNELS)], *rows])


def print_probe(found: Probe) -> None:
    """Lights that would give next to nothing even if unshadowed are only counted."""
    print(*_facts(found), sep="\n")
    least = _FAINT * sum(sum(one.light) for one in found.lights)
    told = [one for one in found.lights if sum(one.unshadowed) > least]
    if found.lights:
        print("Direct light:")
    width = max((len(one.name) for one in told), default=0)
    for one in told:
        state = f"{one.state} by {one.obstacle}" if one.obstacle else one.state
        passes = f"; {one.passed:.0%} passes" if one.obstacle and one.passed else ""
        print(f"  {one.share:6.1%}  {one.name:{width}}  {state}{passes}")
    if rest := len(found.lights) - len(told):
        print(
            f"  and {rest} more, each below {_FAINT:.1%} even if unshadowed; see {PROBE_FILES[1]}"
        )


def _facts(found: Probe) -> Iterator[str]:
    yield f"Pixel {_text(found.pixel)}"
    yield from _lines({name: getattr(found, name) for name in ("color", "emission", "inscatter")})
    for one in found.on_the_way:
        yield f"On the way, after {one.distance:.4g} m: {one.kind} {one.object}"
    if (hit := found.surface) is None:
        yield "Surface: none; the ray reaches the sky"
        return
    yield f"Surface: {hit.object}, triangle {hit.triangle}"
    yield from _lines({k: getattr(hit, k) for k in ("position", "normal", "depth", "mip_level")})
    yield f"Material: {hit.material}"
    yield from _lines(hit.values | {f"{s} texture": repr(n) for s, n in hit.textures.items()})


def _lines(values: dict[str, Any]) -> Iterator[str]:
    return (f"  {name:21} {_text(value)}" for name, value in values.items())


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_text, value))
    return (
        f"{value + 0:.4g}" if isinstance(value, float) else "none" if value is None else str(value)
    )
