"""Many runs as one `Results` for each study."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import yaml

from stillray.experiments.reporting.merged_galleries import Source, merged_galleries
from stillray.experiments.reporting.merged_rows import merged_rows, told_apart
from stillray.experiments.reporting.names import RUN, grouped, label_values, twin
from stillray.experiments.reporting.runs import Run
from stillray.experiments.results import NOISY, Chart, Results, Table, Value

Selection = TypeVar("Selection", Chart, Table)

_MOST_SWEEP_CHARTS = 12


def merge(runs: Sequence[Run]) -> list[Results]:
    """In the order in which the studies first appear."""
    studies = grouped(runs, lambda run: run.results.study).values()
    return [_merge(some) if some[1:] else some[0].results for some in studies]


def _merge(runs: Sequence[Run]) -> Results:
    runs = told_apart(runs)
    rows, cautions = merged_rows(runs)
    labels = _telling_labels(runs)
    every = [run.results for run in runs]
    results = Results(
        study=every[0].study,
        rows=rows,
        metrics={name: metric for one in every for name, metric in one.metrics.items()},
        tables=_united([table for one in every for table in one.tables]),
        charts=_united([chart for one in every for chart in one.charts]),
        galleries=merged_galleries(
            [
                Source(run.name, {"scene": _scenes(run)} | own, gallery)
                for run, own in zip(runs, labels)
                for gallery in run.results.galleries
            ]
        ),
        facts=[f"{len(runs)} runs", *_sentences(runs, lambda one: one.facts)],
        notes=_sentences(runs, lambda one: one.notes),
        cautions=[*cautions, *_sentences(runs, lambda one: one.cautions)],
        settings=_settings(runs),
    )
    swept = list(dict.fromkeys(key for own in labels for key in own if key != RUN))
    results.charts = [*_sweep_charts(results, swept), *results.charts]
    return results


def _scenes(run: Run) -> str:
    return ", ".join(dict.fromkeys(row.scene for row in run.results.rows))


def _telling_labels(runs: Sequence[Run]) -> list[dict[str, Value]]:
    """For each run, the conditions that have one value in it, and another in some other run."""
    constant = []
    for run in runs:
        rows = [row for row in run.results.rows if row.denoiser != NOISY] or run.results.rows
        pairs = {(twin(row, key), one): None for row in rows for key, one in row.condition.items()}
        by_key = grouped(pairs, lambda pair: pair[0]).values()
        constant.append(dict(some[0] for some in by_key if len(some) == 1))
    values = grouped({pair for own in constant for pair in own.items()}, lambda pair: pair[0])
    return [{key: one for key, one in own.items() if values[key][1:]} for own in constant]


def _united(selections: Sequence[Selection]) -> list[Selection]:
    """One of each name, which selects the rows that any of them did."""
    united = []
    for same in grouped(selections, lambda one: one.name).values():
        where = {
            key: list(dict.fromkeys(value for one in same for value in one.where[key]))
            for key in same[0].where
            if all(key in one.where for one in same)
        }
        captions = dict.fromkeys(one.caption for one in same if one.caption)
        united.append(replace(same[0], where=where, caption=" ".join(captions)))
    return united


def _sweep_charts(results: Results, swept: Sequence[str]) -> list[Chart]:
    """The summary's metrics against each key that differs between the runs."""
    where = results.tables[0].where if results.tables else {}
    values = label_values(results.matching(where))
    charts = []
    for key in swept:
        ticks = [one for one in values.get(key, []) if one is not None]
        numbers = [one for one in ticks if isinstance(one, int | float) and one > 0]
        is_wide = len(numbers) == len(ticks) > 2 and max(numbers) >= 8 * min(numbers)
        for metric in map(str, values["metric"] if ticks[1:] else []):
            charts.append(
                Chart(
                    name=f"sweep_{metric}_by_{key}",
                    title=f"{results.metric(metric).label} by {key}",
                    metric=metric,
                    where=where,
                    x=key,
                    x_label=key,
                    log_x=is_wide,
                    log_y=any(one.log_y for one in results.charts if one.metric == metric),
                )
            )
    return charts[:_MOST_SWEEP_CHARTS]


def _sentences(runs: Sequence[Run], read: Callable[[Results], list[str]]) -> list[str]:
    """Each once, naming the runs that it holds for unless those are all."""
    members = [(one, run.name) for run in runs for one in dict.fromkeys(read(run.results))]
    return [
        sentence if len(same) == len(runs) else f"{', '.join(run for _, run in same)}: {sentence}"
        for sentence, same in grouped(members, lambda member: member[0]).items()
    ]


def _settings(runs: Sequence[Run]) -> str:
    """YAML of what the runs share, and of the rest by run."""
    shared = {
        key: value
        for key, value in runs[0].settings.items()
        if all(run.settings.get(key) == value for run in runs)
    }
    own = {run.name: {k: v for k, v in run.settings.items() if k not in shared} for run in runs}
    return yaml.safe_dump({"runs": own, "shared": shared}, sort_keys=False, allow_unicode=True)
