import warnings

import pytest
import torch

from stillray.experiments.reporting.pictures import error_picture, map_picture, picture
from stillray.experiments.results import Chart, Gallery, Metric, Results, Row, Table

SCRIPT = "</script><img src=x onerror=planted=1><script>planted=1</script>"


@pytest.fixture(scope="session")
def odd_names():
    return [SCRIPT, r"$\x$", "a_b% & #{~^", "_hidden", "=1+1", "去噪器", "[x]--*"]


@pytest.fixture(scope="session")
def odd_run(odd_names, tmp_path_factory):
    """The folder of a run in which every text is awkward. Picture i has a red of i / 10."""
    rows = [
        Row(
            scene=SCRIPT,
            denoiser=name,
            bin=f"distance_{at}",
            metric="m$",
            condition={"@key": -1.5},
            values=[index - at, index - at + 1],
            pixels=1234,
            at=at,
            floor=0.25,
            near_floor=index == 1,
        )
        for index, name in enumerate(odd_names)
        for at in (-0.5, 0.5)
    ]
    rows += [
        Row(
            scene=SCRIPT,
            denoiser=name,
            bin="all",
            metric="m$",
            condition={"@key": -1.5},
            values=[i],
        )
        for i, name in enumerate(odd_names)
    ]
    pictures = []
    for index, name in enumerate(odd_names):
        colors = torch.zeros(3, 18, 32)
        colors[0], colors[1, 4:8, 8:16] = index / 10, 1
        pictures.append(picture(name, colors, SCRIPT))
    ramp = torch.linspace(0, 1, 32).expand(18, 32)
    maps = [error_picture(SCRIPT, ramp), map_picture(SCRIPT, ramp, 0, 2, SCRIPT)]
    texts = {"name": "../a b", "title": SCRIPT, "caption": f"{SCRIPT}\n\\bad"}
    results = Results(
        study=SCRIPT,
        rows=rows,
        metrics={"m$": Metric(r"$\m$, ΔE ≤ é", 0.0, ".2f")},
        tables=[Table(**texts, columns=["bin"])],
        charts=[Chart(**texts, metric="m$", x="at", x_label=r"$\y$ <b>")],
        galleries=[
            Gallery(title=SCRIPT, caption=SCRIPT, pictures=pictures + maps, crops=[[8, 4, 8, 4]]),
            Gallery(title="again", pictures=pictures[:2]),
        ],
        facts=[SCRIPT],
        notes=[SCRIPT],
        cautions=[SCRIPT],
        settings=SCRIPT,
    )
    out = tmp_path_factory.mktemp("odd") / "run é"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "some letters")  # unless the machine has a CJK font
        results.save(out)
    return out
