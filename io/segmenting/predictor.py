"""A model with all that it needs in order to label a scan: its pipeline, and in a cascade the earlier stage."""

import hashlib
import json
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import numpy as np

from netloupe.engine import Control, InputError, Model
from netloupe.engine.arrays import Array
from netloupe.engine.model.model import Revision
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.pipeline.preparing import Prepared
from netloupe.engine.pipeline.scan import Scan
from netloupe.engine.pipeline.segmenter import OnSlab, Segmenter
from netloupe.io.errors import FormatError
from netloupe.io.loading import load

MAX_STAGES = 4
SLIVER = 1000
"""Reading, preparing and scoring each count as one in so many parts of the progress."""


class Predictor:
    def __init__(
        self, model: Model, pipeline: Pipeline | None = None, threads: int | None = None, *, stage: int = 1
    ) -> None:
        self.segmenter, self._stage = Segmenter(model, pipeline, threads), stage
        self.pipeline, self.threads = self.segmenter.pipeline, threads

    @cached_property
    def earlier(self) -> "Predictor | None":
        if not (path := self.pipeline.previous_stage):
            return None
        if self._stage == MAX_STAGES:
            raise InputError(f"The cascade has more than {MAX_STAGES} stages, or goes round in a circle.")
        try:
            return Predictor(load(path), None, self.threads, stage=self._stage + 1)
        except FormatError as error:
            reason = f"the first stage of the cascade cannot be opened from here ({error.reason.rstrip('.')})"
            raise FormatError(reason, Path(path)) from error

    def earlier_labels(self, scan: Scan, control: Control | None = None) -> Array | None:
        """None unless this is the later stage of a cascade."""
        return self.earlier.labels(scan, control) if self.earlier else None

    def prepare(self, scan: Scan, control: Control | None = None, previous: Array | None = None) -> Prepared:
        """In a cascade this runs the earlier stage, unless its labels are given."""
        previous = self.earlier_labels(scan, control) if previous is None else previous
        return self.segmenter.prepare(scan, previous, control)

    def labels(
        self, scan: Scan, control: Control | None = None, on_slab: OnSlab | None = None, previous: Array | None = None
    ) -> Array:
        control, stages = control or Control(), 2 if previous is None and self.earlier else 1
        if stages == 2:
            with control.part(0, 2):
                previous = self.earlier_labels(scan, control)
        with control.part(stages - 1, stages):
            with control.part(0, SLIVER):
                prepared = self.segmenter.prepare(scan, previous, control)
            return self.segmenter.segment(prepared, control, on_slab)

    @cached_property
    def fingerprint(self) -> str:
        """Of all in this stage that the labels depend on. Where the model's files lie does not count."""
        settings = json.dumps([version("netloupe"), replace(self.pipeline, previous_stage="").to_json()])
        prefixes = {"", *(fold.prefix for fold in self.pipeline.folds)}
        return hashlib.sha256(settings.encode()).hexdigest() + _digest_of_model(self.segmenter.revision, prefixes)


def is_same_model(one: Model, other: Model) -> bool:
    return _digest_of_model(one.revision, {""}) == _digest_of_model(other.revision, {""})


def _digest_of_model(revision: Revision, prefixes: set[str]) -> str:
    if not (graph := revision.graph):
        return ""
    structure = graph.source.document() if graph.source else repr(graph.nodes)
    digest = hashlib.sha256(json.dumps([structure, [*map(repr, graph.edits)]], sort_keys=True).encode())
    for name in sorted({prefix + name for prefix in prefixes for name in graph.weights} & revision.tensors.keys()):
        digest.update(f"{name}{digest_of(revision.tensors[name].read())}".encode(errors="replace"))
    return digest.hexdigest()


def digest_of(array: Array) -> str:
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    digest.update(repr(array.tolist()).encode() if array.dtype.hasobject else np.ravel(array).view(np.uint8).data)
    return digest.hexdigest()
