"""What "Why this prediction?" is asked about. No Qt."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from netloupe.engine.debugging.session import GradientProbe


@dataclass(frozen=True)
class Question:
    probe: GradientProbe
    axis: int | None = None
    """That of the classes, if the probe is of one among several."""
    classes: int = 0
    predicted: int = 0
    name_of: Callable[[int], str] | None = field(default=None, compare=False)
    """Of a class or a token, if they have names."""

    @property
    def subject(self) -> str:
        return f"“{self.name_of(self.chosen)}”, {self.probe}" if self.name_of else str(self.probe)

    @property
    def chosen(self) -> int:
        return 0 if self.axis is None else int(self.probe.index.split(", ")[self.axis])

    def about(self, chosen: int) -> "Question":
        """The same place, for another class."""
        parts = (str(chosen) if axis == self.axis else part for axis, part in enumerate(self.probe.index.split(", ")))
        return replace(self, probe=replace(self.probe, index=", ".join(parts)))
