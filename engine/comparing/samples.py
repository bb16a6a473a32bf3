"""One verdict over many samples."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.comparison import Comparison, SampleResult


def compare_samples(names: Sequence[str], compare_one: Callable[[int], Comparison], control: Control) -> Comparison:
    """The comparison on the worst sample, with the results of all. Only that one's values are kept."""
    results: list[SampleResult] = []
    worst: tuple[SampleResult, Comparison] | None = None
    for number, name in enumerate(names):
        control.report(number, len(names), f"Comparing on {name}")
        with control.part(number, len(names)):
            found = compare_one(number)
        ends = (SampleResult(name, found.verdict, each.pair, each.top1) for each in found.outputs if each.pair)
        results.append(max(ends, key=lambda each: each.severity, default=SampleResult(name, found.verdict, None)))
        if worst is None or results[-1].severity > worst[0].severity:
            worst = results[-1], found
        del found
    assert worst
    return replace(worst[1], samples=tuple(sorted(results, key=lambda each: each.severity, reverse=True)))
