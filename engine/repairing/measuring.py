"""Measures mixtures at the outputs, one sample at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.outputs import is_features
from netloupe.engine.repairing.accuracy import Accuracy
from netloupe.engine.repairing.layers import Correspondence
from netloupe.engine.repairing.mixing import Mixer
from netloupe.engine.repairing.trials import Evaluator, named_for, outputs_of
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.session import Session
from netloupe.engine.running.values import Values

Restored = frozenset[str]
Feed = Callable[[int], Mapping[str, Array]]


@dataclass(frozen=True)
class Mixture:
    restored: Restored
    accuracy: Accuracy
    size: int
    """Of its file, in bytes. It is exact for the weights, and an estimate for the rest."""


class Meter:
    """It remembers every result, but the inner values of only one run."""

    def __init__(
        self, found: Correspondence, feed: Feed, count: int, overhead: int, threads: int | None, control: Control
    ) -> None:
        self.mixer, self.trials = Mixer(found), 0
        self._inputs, self._feed, self._overhead = found.inputs, feed, overhead
        self._evaluator = Evaluator(self.mixer.tensors, threads)
        self._known: dict[Restored, Mixture] = {}
        self._partial: dict[Restored, list[Accuracy]] = {}
        """By sample, so that work which was stopped can go on."""
        self._kept: tuple[int, Values] | None = None
        wide, session = graph_of(found.wide), Session(found.wide, threads)
        self._classes = [name for name, its in found.outputs.items() if not is_features(wide, wide.outputs[its])]
        self._expected = []
        for number in range(count):
            control.report(number, count, "Running the wide model")
            with control.part(number, count):
                inputs = named_for(zip(found.inputs.values(), found.inputs, strict=True), feed(number))
                outputs = session.run(inputs, control=control)
            self._expected.append({name: outputs[its] for name, its in found.outputs.items()})

    def measure(self, base: Restored, trials: Sequence[Restored], control: Control, activity: str) -> list[Mixture]:
        """Each trial runs from where it first differs from `base`."""
        results = {each: self._partial.setdefault(each, []) for each in trials if each not in self._known}
        start = self.mixer.graph(base)
        for number, expected in enumerate(self._expected):
            if all(len(each) > number for each in results.values()):
                continue
            if self._kept and self._kept[0] == number:
                values = self._evaluator.branch(start, self._kept[1])
            else:
                self._kept = None
                values = self._evaluator.start(start, named_for(self._inputs.items(), self._feed(number)))
            self._kept = number, values
            outputs_of(start, values, control)
            for done, (restored, accuracies) in enumerate(results.items(), number * len(results)):
                control.report(done, len(self._expected) * len(results), activity)
                if len(accuracies) == number:
                    graph = self.mixer.graph(restored)
                    with control.part(done, len(self._expected) * len(results)):
                        outputs = outputs_of(graph, self._evaluator.branch(graph, values, keep=False), control)
                    accuracies.append(Accuracy.of(outputs, expected, self._classes))
        self.trials += len(results)
        self._known |= {each: Mixture(each, Accuracy.over(found), self.size(each)) for each, found in results.items()}
        return [self._known[each] for each in trials]

    def one(self, restored: Restored, control: Control, activity: str = "Measuring") -> Mixture:
        return self._known.get(restored) or self.measure(restored, [restored], control, activity)[0]

    def size(self, restored: Restored) -> int:
        return self._overhead + sum(
            self.mixer.tensors[name].stored_bytes for name in self.mixer.graph(restored).weights
        )
