"""What the name of a file or a folder says: which of the model's values it holds, and of which split."""

import re
from typing import NamedTuple

from netloupe.engine import Graph

INPUT_WORDS = ("input", "image", "img", "imaging", "jpegimage", "photo", "scan", "volume")
TARGET_WORDS = (
    *("target", "label", "lbl", "mask", "seg", "segmentation", "segmentationclass"),
    *("annotation", "ann", "gt", "groundtruth", "ground_truth", "ground-truth", "ground truth"),
)
TRAINING = "train"
SPLITS = {
    **dict.fromkeys(("train", "training"), TRAINING),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
NNUNET = re.compile(r"(images|labels)(tr|ts|va|val)", re.IGNORECASE)
NNUNET_SPLITS = {"tr": "train", "ts": "test", "va": "val", "val": "val"}
NO_NAME = re.compile(r"([-_. \d]|set|data|dataset|split)*", re.IGNORECASE)
"""What may stand beside the word for a split. A class called `test_tube` is none."""


class Mark(NamedTuple):
    value: str
    """The name of an input or output, or empty."""
    split: str
    rest: str
    """The name without such words."""


class Naming:
    """The values' own names always count. Common words do for a model's only input, and for its only output."""

    def __init__(self, graph: Graph) -> None:
        self.inputs, self.outputs = tuple(graph.inputs), tuple(graph.outputs)
        self._values: dict[str, str] = {}
        for words, names in ((INPUT_WORDS, self.inputs), (TARGET_WORDS, self.outputs)):
            if len(names) == 1:
                self._values |= {word + plural: names[0] for word in words for plural in ("", "s")}
        self._values |= {name.lower(): name for name in (*self.inputs, *self.outputs)}
        words_at = "|".join(map(re.escape, sorted((*self._values, *SPLITS), key=len, reverse=True)))
        self._last = re.compile(rf"(?:^|[-_. ])({words_at})$", re.IGNORECASE | re.ASCII)
        self._first = re.compile(rf"^({words_at})(?:[-_. ]|(?=\d))", re.IGNORECASE | re.ASCII)
        self._marks: dict[str, Mark] = {}

    def of(self, name: str) -> Mark:
        if name not in self._marks:
            self._marks[name] = self._mark(name)
        return self._marks[name]

    def _mark(self, name: str) -> Mark:
        """Words are taken off both ends. The one at the end decides, as in `image_1_mask`."""
        if nnunet := NNUNET.fullmatch(name):
            name = f"{nnunet[1]}_{NNUNET_SPLITS[nnunet[2].lower()]}"
        value = split = ""
        while found := self._last.search(name) or self._first.search(name):
            word, name = found[1].lower(), name[: found.start()] + name[found.end() :]
            value, split = value or self._values.get(word, ""), split or SPLITS.get(word, "")
        return Mark(value, split if NO_NAME.fullmatch(name) else "", name)
