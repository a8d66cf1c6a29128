"""Divide a job by the classes of its data. Needs no torch until a model is opened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from facekit.io.digests import key_of
from facekit.jobs.inputs import Input, check_kind
from facekit.jobs.run import Run
from facekit.labels import LabelSet, ObjectClass
from facekit.labels.class_pairs import marked_classes, pair_classes
from facekit.labels.classes import Part, join_classes, split_classes
from facekit.labels.matching import match_landmarks
from facekit.labels.name_conflicts import check_names
from facekit.options.jobs import JobOptions

if TYPE_CHECKING:
    from facekit.locator.base import Locator
    from facekit.locator.runtime import Runtime


@dataclass(frozen=True)
class Model:
    """The file of `--model`, which is opened once for all classes of `data`."""

    path: Path
    data: LabelSet

    @cached_property
    def locators(self) -> dict[str, Locator]:
        """By the name of the data's class."""
        from facekit.jobs.methods import locator_class
        from facekit.locator.checkpoint import load_locators

        stored = {class_of(locator).name: locator for locator in load_locators(self.path, locator_class)}
        check_kind(str(self.path), next(iter(stored.values())).dimension, self.data)
        pairs = pair_classes(self.data, [class_of(locator) for locator in stored.values()], str(self.path))
        return {ours: stored[theirs] for ours, theirs in pairs.items()}


def class_of(locator: Locator) -> ObjectClass:
    """The class that a locator has learnt. The models of `train` and of earlier releases name none."""
    skeleton = tuple(map(tuple, locator.metadata.get("skeleton", ())))
    return ObjectClass(locator.metadata.get("object_class", ""), locator.scheme, skeleton)


@dataclass(frozen=True)
class ClassJob:
    """One class's share of a job. Its sets have just that class, and no crowds.

    Attributes:
        part: The class's name and rows in the whole set.
        sources: What the sources have of it.
    """

    run: Run
    options: JobOptions
    part: Part
    data: Input
    sources: list[Input]
    model: Model | None

    @property
    def runtime(self) -> Runtime:
        """Each class keeps its stages in a folder of its own."""
        return self.run.runtime.within(key_of(self.part.name))


def divide(run: Run, options: JobOptions, inputs: Sequence[Input]) -> tuple[list[Input], list[ClassJob]]:
    """The data and then the sources with one name for each landmark of a class, and each class's job."""
    data, *sources = inputs
    pairs = [pair_classes(data.labels, marked_classes(one.labels), one.labels.title) for one in sources]
    parts = [{part.name: part for part in split_classes(one.labels)} for one in inputs]
    model, jobs = Model(Path(options.model), data.labels) if options.model else None, []
    for name in parts[0]:
        members = [(0, name), *((at, own[name]) for at, own in enumerate(pairs, 1) if name in own)]
        sets = match_landmarks([parts[at][key].labels for at, key in members], options.match)
        if not options.trust_names:
            check_names(sets)
        for (at, key), labels in zip(members, sets, strict=True):
            parts[at][key] = replace(parts[at][key], labels=labels)
        own, *others = (share_of(inputs[at], parts[at][key]) for at, key in members)
        jobs.append(ClassJob(run, options, parts[0][name], own, others, model))
    wholes = (join_classes(one.labels, list(own.values())) for one, own in zip(inputs, parts, strict=True))
    return [replace(one, labels=labels) for one, labels in zip(inputs, wholes, strict=True)], jobs


def share_of(whole: Input, part: Part) -> Input:
    skipped = {item.id: whole.skipped[item.id] for item in part.labels.items if item.id in whole.skipped}
    return replace(whole, labels=part.labels, readable=whole.readable[part.rows], skipped=skipped)
