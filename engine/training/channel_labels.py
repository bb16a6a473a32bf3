"""Which labels of the files each channel of a network's output stands for."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.errors import InputError
from netloupe.engine.objectives.losses import UNLABELLED
from netloupe.engine.pipeline.description import OutputClass, Pipeline, numbered_class
from netloupe.engine.probabilities import sigmoid_threshold
from netloupe.engine.training.scan_setup import Labels, labels_text


@dataclass(frozen=True)
class ChannelLabels:
    groups: Labels
    """For each channel."""
    background: tuple[int, ...]
    ignore: int | None

    @classmethod
    def of(cls, pipeline: Pipeline, count: int, chosen: Labels, found: Collection[int]) -> "ChannelLabels":
        """For `count` channels. A pipeline without classes takes the labels that were `found`, if they are as many."""
        groups, labels = chosen or tuple(each.members for each in pipeline.classes_for(count)), sorted({0, *found})
        are_numbered = {label for group in groups for label in group} | {0} >= {*labels}
        if not (chosen or pipeline.classes or are_numbered) and len(labels) == count + (0 not in groups[0]):
            groups = tuple((label,) for label in labels[-count:])
        background = next((group for group in groups if 0 in group), (0,))
        if len(groups) == count + 1 and groups[0] == background:  # Regions have no channel for it.
            groups = groups[1:]
        if len(groups) != count:
            raise InputError(
                f"The model has {count} output channels, but the labels {labels_text(groups)} name {len(groups)}."
            )
        members = [label for group in groups for label in group]
        if background in groups and (len(set(members)) < len(members) or groups[0] != background):
            raise InputError("The background's 0 must come first, and then each label may stand for one channel only.")
        return cls(groups, background, pipeline.ignore)

    @property
    def are_regions(self) -> bool:
        """Whether each channel is judged by itself, under a sigmoid."""
        return self.background not in self.groups

    def check(self, case: str, found: Collection[int]) -> None:
        if unknown := sorted({*found} - {self.ignore, *self.background, *(x for group in self.groups for x in group)}):
            raise InputError(
                f"The labels of {case} hold {', '.join(map(str, unknown[:9]))}, but the model's channels stand for "
                f"{labels_text(self.groups):.200}. Give the class labels, as in 0,1,4, or merge some, as in 0+3,1+2."
            )

    def with_background(self, labels: Array) -> Array:
        """All that counts as background becomes 0."""
        return labels if self.background == (0,) else np.where(np.isin(labels, self.background), 0, labels)

    def target(self, labels: Array) -> Array:
        """With the channels first: one of class indices, or a mask for each region."""
        target: Array
        if self.are_regions:
            target = np.array([np.isin(labels, group) for group in self.groups], np.float32)
        else:
            table = np.zeros(max(int(labels.max()), *map(max, self.groups)) + 1, np.int32)
            for channel, group in enumerate(self.groups):
                table[list(group)] = channel
            target = table[labels][None]
        if self.ignore is not None:
            target[:, labels == self.ignore] = UNLABELLED
        return target

    def applied(self, pipeline: Pipeline, gives_probabilities: bool) -> Pipeline:
        """One that writes the files' own labels."""
        old = pipeline.classes if len(pipeline.classes) == len(self.groups) else ()
        if tuple(each.members for each in old) == self.groups:
            return pipeline
        classes = []
        for channel, group in enumerate(self.groups):
            # A region is painted with a label that no later one paints over.
            later = {label for each in self.groups[channel + 1 :] for label in each}
            label = 0 if 0 in group else next((each for each in group if each not in later), group[0])
            is_named = old and old[channel].name != numbered_class(old[channel].label).name
            name = old[channel].name if is_named else numbered_class(label).name
            classes.append(OutputClass(name, label, group if label and len(group) > 1 else ()))
        if self.are_regions != (pipeline.threshold is not None):
            threshold = sigmoid_threshold(gives_probabilities) if self.are_regions else None
            pipeline = replace(pipeline, activation="none", threshold=threshold)
        return replace(pipeline, classes=tuple(classes))
