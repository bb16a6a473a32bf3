"""Random patches of prepared scans, as examples."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.pipeline.preparing import Prepared, cut
from netloupe.engine.pipeline.segmenter import Segmenter
from netloupe.engine.training.channel_labels import ChannelLabels
from netloupe.engine.training.examples import DataSource

CENTRES = 10_000
"""No more voxels of a label are kept to centre patches on."""


@dataclass(frozen=True, eq=False)
class TrainingCase:
    prepared: Prepared
    labels: Array
    """On the prepared grid."""
    centres: Mapping[int, Array]
    """For each label but 0, some of its voxels, as flat indices."""


def centres_of(labels: Array) -> dict[int, Array]:
    voxels = np.flatnonzero(labels)
    voxels = voxels[np.argsort(owners := labels.reshape(-1)[voxels], kind="stable")]
    found, counts = np.unique(owners, return_counts=True)
    generator, parts = np.random.default_rng(0), np.split(voxels, np.cumsum(counts)[:-1])
    return {
        int(label): generator.choice(part, min(len(part), CENTRES), replace=False)
        for label, part in zip(found, parts, strict=False)
    }


class Patches:
    """There is no end to them. Each follows from the seed and its number alone, so a training can be taken up again.

    They are mirrored at random along the axes that the pipeline mirrors, since the network will be asked those too.
    """

    def __init__(
        self,
        cases: Sequence[TrainingCase],
        segmenter: Segmenter,
        channel_labels: ChannelLabels,
        foreground: float,
        seed: int,
        source: DataSource | None,
    ) -> None:
        self.source = source
        self._cases, self._segmenter, self._channel_labels = cases, segmenter, channel_labels
        self._foreground, self._seed = foreground, seed

    @property
    def names(self) -> Collection[str]:
        return self._segmenter.input, self._segmenter.output

    def __len__(self) -> int:
        return len(self._cases)

    def take(self, samples: Sequence[int]) -> Mapping[str, Array]:
        inputs, targets = zip(*map(self._patch, samples), strict=True)
        return {self._segmenter.input: np.stack(inputs), self._segmenter.output: np.stack(targets)}

    def _patch(self, number: int) -> tuple[Array, Array]:
        pipeline, generator = self._segmenter.pipeline, np.random.default_rng([self._seed, number])
        case = self._cases[int(generator.integers(len(self._cases)))]
        sizes, patch = np.array(case.labels.shape), np.array((1, *pipeline.patch)[-3:])
        starts = generator.integers(np.maximum(sizes - patch, 0) + 1)
        # Spread evenly, so that every batch has its share. Each label is as likely as any other, however small.
        is_due = int((number + 1) * self._foreground + 1e-9) > int(number * self._foreground + 1e-9)
        labels = [
            each for each in case.centres if each not in (self._channel_labels.ignore, *self._channel_labels.background)
        ]
        if is_due and labels:
            centre = generator.choice(case.centres[generator.choice(labels)])
            starts = np.clip(np.unravel_index(centre, case.labels.shape) - patch // 2, 0, sizes - patch)
        starts = np.where(sizes < patch, -((patch - sizes) // 2), starts)
        box = [range(start, start + size) for start, size in zip(starts, patch, strict=True)]
        arrays = self._segmenter.channels(case.prepared, box), self._channel_labels.target(cut(case.labels, box))
        flipped = tuple(axis + 1 for axis in pipeline.mirror if generator.integers(2))
        fed, target = (np.flip(each.reshape(len(each), *pipeline.patch), flipped) for each in arrays)
        return fed, target
