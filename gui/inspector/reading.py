"""An array as the inspector needs it: ready to be sliced, with names for its axes and the input behind it. No Qt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from netloupe.engine import ArrayTensor, Control, Key, Tensor
from netloupe.engine.arrays import Array, is_number
from netloupe.engine.model.statistics import Statistics
from netloupe.engine.viewing.axes import Axes, Position
from netloupe.engine.viewing.geometry import WorldGeometry
from netloupe.engine.viewing.label_decoding import LabelDecoding
from netloupe.engine.viewing.labels import label_map, legend_of
from netloupe.engine.viewing.legends import Legend
from netloupe.engine.viewing.planes import is_drawable
from netloupe.engine.viewing.ranges import Levels
from netloupe.engine.viewing.survey import Survey
from netloupe.gui.inspector.outputs.meanings import Meaning
from netloupe.io.inputs.grid import Grid

Layout = Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Reading:
    key: Key
    tensor: Tensor
    axes: Axes
    is_weight: bool = False
    """Whether this is a stored tensor, or the gradient or update of one."""
    is_input: bool = False
    survey: Survey | None = None
    """That of a large array comes later."""
    backdrop: "Reading | None" = None
    """The input that it can be laid over."""
    target: "Reading | None" = None
    geometry: WorldGeometry | None = None
    scan: Grid | None = None
    """The file in whose world `geometry` is."""
    title: str = ""
    """What it is called beside another, if not by its key."""
    companions: "tuple[Reading, ...]" = ()
    """In a diff: B, and A − B. Of a quantised weight: its real values."""
    span: Statistics | None = None
    """What its colours should cover, if more than its own values."""
    note: str = ""
    leaders: Mapping[Position, float] = field(default_factory=dict)
    """The highest scores of an output that is one row of them."""
    meaning: Meaning | None = None
    output: str = ""
    """The model's name for it, if it is an output."""
    decoding: LabelDecoding | None = None
    """If it is a segmentation."""
    changes: tuple[Tensor, Axes] | None = None
    """Of A − B: where the labels of the two differ."""
    explains: str = ""
    """Of a heat map."""
    overlay: str | None = None
    """One that it keeps, as when it is pinned."""
    classes: Legend = ()
    """Those of its labels, if they have names."""
    predicted: Tensor | None = None
    """Of a whole scan: its label map."""
    earlier: Tensor | None = None
    """The same before an edit, or by another checkpoint."""
    earlier_title: str = "those of B"
    levels: Levels | None = None
    """The window of its colours, until the user sets one."""

    @classmethod
    def of(cls, key: Key, array: Array, layout: Layout = None) -> "Reading":
        return cls(key, ArrayTensor.of(array), Axes.of(array.shape, layout))

    def surveyed(self, control: Control) -> "Reading":
        survey = Survey.of(self.tensor, self.axes.channel, control, may_be_masked=self.key.kind == "value")
        return replace(self, survey=survey)

    @property
    def has_labels(self) -> bool:
        """The arg-max of a gradient or a heat map means nothing."""
        is_value = self.key.kind == "value" and not (self.is_weight or self.explains)
        return self.drawable and self.axes.is_image and (is_value or self.changes is not None)

    @property
    def labels(self) -> tuple[Tensor, Axes]:
        if self.predicted:
            return self.predicted, self.axes
        return self.changes or label_map(self.tensor, self.axes, self.survey, self.decoding)

    @property
    def legend(self) -> Legend:
        return self.classes or legend_of(self.labels[0], self.survey)

    @property
    def is_case(self) -> bool:
        """Whether it is a whole scan that is being segmented, and no array of a run."""
        return self.predicted is not None

    @property
    def array(self) -> Array:
        """All of it, which may take long."""
        return self.tensor.read()

    @property
    def lengths(self) -> dict[int, float]:
        """Of each axis: in the world's units where those are known, and else in cells."""
        return dict(enumerate(self.axes.shape)) | (self.geometry.lengths(self.axes) if self.geometry else {})

    @property
    def statistics(self) -> Statistics | None:
        return self.survey.statistics if self.survey else None

    @property
    def unmasked(self) -> Statistics | None:
        return self.survey.mask.rest if self.survey and self.survey.mask else self.statistics

    @property
    def editable(self) -> bool:
        """A weight can be edited, and a value overridden."""
        return self.key == Key(self.key.name) and is_number(self.tensor.dtype)

    @property
    def drawable(self) -> bool:
        return is_drawable(self.tensor.dtype) and self.tensor.size > 0
