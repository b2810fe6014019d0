"""Joining the galleries that several runs made of one view."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stillray.experiments.reporting.names import RUN, grouped, is_of_denoiser, qualified
from stillray.experiments.reporting.pictures import png_size
from stillray.experiments.results import Gallery, Picture, Value

_MOST_CROPS = 4


@dataclass(frozen=True)
class Source:
    """A gallery, with its run's name and the labels that tell that run from the others."""

    run: str
    labels: dict[str, Value]
    gallery: Gallery

    @property
    def task(self) -> dict[str, Value]:
        return {key: value for key, value in self.labels.items() if not is_of_denoiser(key)}

    def has_view_of(self, other: Source) -> bool:
        """Runs of other settings show the same view if they share their reference."""
        own, its = self.gallery, other.gallery
        if png_size(own.pictures[0].png) != png_size(its.pictures[0].png):
            return False
        if self.run == other.run or own.caption != its.caption:
            return False
        shared = {one.png for one in own.pictures if one.name == "reference"}
        is_shared = any(one.png in shared for one in its.pictures if one.name == "reference")
        return is_shared or (own.title == its.title and self.task == other.task)


def merged_galleries(sources: Sequence[Source]) -> list[Gallery]:
    """One for each view."""
    views: list[list[Source]] = []
    for source in (source for source in sources if source.gallery.pictures):
        if fitting := [view for view in views if _fits(source, view)]:
            title = source.gallery.title
            min(fitting, key=lambda view: view[0].gallery.title != title).append(source)
        else:
            views.append([source])
    titles = grouped(views, lambda view: view[0].gallery.title)
    galleries = []
    for view in views:
        title = view[0].gallery.title
        told = _telling([other[0] for other in titles[title]])[titles[title].index(view)]
        galleries.append(_joined(view, qualified(title, told)))
    return galleries


def _fits(source: Source, view: list[Source]) -> bool:
    return source.has_view_of(view[0]) and all(source.run != other.run for other in view)


def _joined(view: list[Source], title: str) -> Gallery:
    members = [(source, one) for source in view for one in source.gallery.pictures]
    pictures: list[Picture] = []
    for namesakes in grouped(members, lambda member: (member[1].kind, member[1].name)).values():
        distinct = [same[0] for same in grouped(namesakes, lambda member: member[1].png).values()]
        for (_, one), told in zip(distinct, _telling([source for source, _ in distinct])):
            pictures.append(replace(one, name=qualified(one.name, told)))
    pictures.sort(key=lambda one: (one.kind != "picture", one.name.startswith("reference")))
    crops = dict.fromkeys(tuple(crop) for source in view for crop in source.gallery.crops)
    most = max(_MOST_CROPS, len(view[0].gallery.crops))
    # The titles name what differs between the runs, so only their common parts hold for all.
    parts = [set(source.gallery.title.split(", ")) for source in view[1:]]
    common = [part for part in title.split(", ") if all(part in some for some in parts)]
    is_alike = all(source.gallery.title == view[0].gallery.title for source in view)
    return replace(
        view[0].gallery,
        title=title if is_alike else ", ".join(common) or title,
        pictures=pictures,
        crops=[list(crop) for crop in crops][:most],
    )


def _telling(sources: Sequence[Source]) -> list[dict[str, Value]]:
    """For each source, the labels that tell it from the others."""
    keys = dict.fromkeys(key for source in sources for key in source.labels)
    varying = [key for key in keys if len({source.labels.get(key) for source in sources}) > 1]
    told = [{key: one.labels[key] for key in varying if key in one.labels} for one in sources]
    if len({frozenset(one.items()) for one in told}) == len(sources):
        return told
    return [{RUN: source.run} for source in sources]
