"""A comparison in words and tables, the same for the terminal, the window and a report."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from netloupe.engine.comparing.comparison import Comparison
from netloupe.engine.comparing.measures import Difference
from netloupe.engine.comparing.outputs import Output, total_top1
from netloupe.engine.comparing.pairs import Pair, Pairing
from netloupe.engine.comparing.sides import NOISE

HEADLINES = {"agree": "They agree", "differ": "They differ", "incomplete": "The comparison is incomplete"}
FIGURES = ("largest error", "relative", "cosine", "SNR")
MOST_REASONS, MOST_UNPAIRED, MOST_SAMPLES = 3, 8, 10
SHORT_NAME = 16
OWN_CAVEAT = (
    "Own errors do not say which layers hurt the outputs: later layers damp some errors and amplify others. "
    "'netloupe repair' measures that."
)
OwnErrors = Mapping[str, Difference]


@dataclass(frozen=True)
class Section:
    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    footnotes: tuple[str, ...] = ()


def account(found: Comparison, own: OwnErrors) -> str:
    """The verdict and its reasons."""
    reasons = [*_samples(found), *_differences(found, own), *found.gaps[:MOST_REASONS]]
    if (more := len(found.gaps) - MOST_REASONS) > 0:
        reasons.append(f"And {more:,} more.")
    if found.verdict == "agree" and found.outputs:
        subject = "The outputs and the inner values that have partners" if found.has_inner_values else "The outputs"
        is_noisy = found.has_inner_values and any(pair.error > found.tolerance for pair in found.values.pairs)
        reasons.append(f"{'The outputs' if is_noisy else subject} are {found.criteria.text(found.tolerance)}.")
        reasons += ["No inner value is further off than the precision explains."] * is_noisy
    elif found.verdict == "agree" and not found.a.is_bare and not found.b.is_bare:
        reasons.append("They have the same nodes and tensors.")
    return " ".join([f"{HEADLINES[found.verdict]}.", *reasons])


def _samples(found: Comparison) -> Iterator[str]:
    if samples := found.samples:
        failed = sum(each.verdict != "agree" for each in samples)
        count = (
            f"{failed:,} of {len(samples):,} samples do not agree" if failed else f"There are {len(samples):,} samples"
        )
        yield f"{count}, and the worst is {samples[0].name}."
        yield from top1_sentences(total_top1(each.top1 for each in samples))


def top1_sentences(top1: tuple[int, int] | None) -> list[str]:
    """One, unless the two agree everywhere."""
    return [f"Top-1 agrees in {top1[0]:,} of {top1[1]:,} places."] if top1 and top1[0] < top1[1] else []


def _differences(found: Comparison, own: OwnErrors) -> Iterator[str]:
    for output in [each for each in found.outputs if each.differs][:MOST_REASONS]:
        yield f"The output '{output.name}' {output.problem or f'is not {found.criteria.text(found.tolerance)}'}."
    first, told = found.first_divergence, set[str]()
    if first and found.has_inner_values:
        yield from _divergence(found, first, own.get(first.a))
        told = set(found.suspects(first))
    elif first and len(found.suspects(first)) == 1:
        yield from _divergence(found, first, own.get(first.a))
    elif first and not found.criteria.outputs_only:
        yield "Only the outputs could be compared, so the error may arise at any node before them."
    elif found.has_inner_values and any(each.differs and each.b in found.b.optimised for each in found.values.pairs):
        yield "The inner values agree, so the difference comes from B's optimisations."
    for change in sorted(found.nodes, key=lambda each: each.node not in told)[:MOST_REASONS]:
        yield f"The {change.subject} '{change.node}' {change.what}."
    if changed := found.changed:
        graph, names = found.a.graph, set(changed)
        read = [name for node in told for name in graph.by_name[node].reads if name in names] if graph else []
        worst = max((each for each in found.tensors.pairs if each.differs), key=lambda each: each.error)
        pair = found.tensors.of(name := min(read, default=worst.a))
        others = f", like {len(changed) - 1:,} more" * (len(changed) > 1)
        yield f"The tensor '{name}' has {'changed' if pair and pair.difference else 'another shape'}{others}."
    yield from found.unmatched
    yield from (
        f"The two were not fed the same '{each.a}'." for each in found.values.pairs if each.differs and not each.node
    )


def _divergence(found: Comparison, pair: Pair, own: Difference | None) -> Iterator[str]:
    assert found.a.graph and pair.node
    error, suspects = pair.difference, found.suspects(pair)
    yield f"The first divergence is at '{pair.node}' ({found.a.graph.by_name[pair.node].op})."
    if not error:
        yield "The two values differ in shape."
    elif error.faults:
        yield f"{error.faults:,} elements are NaN or Inf in only one, the first at {list(error.element or ())}."
    else:
        yield f"The error reaches {error.relative:.2%} of the magnitude, at {list(error.element or ())}."
    yield from filter(None, [found.saturation])
    place = f"between '{suspects[0]}' and here, where nothing has a partner" if len(suspects) > 1 else "here"
    source = max(found.trace.sources.get(pair.a, ()), key=lambda each: each.error, default=None)
    if own and error:
        remaining = "no better" if own.faults else f"off by {own.relative:.2%}"
        if source and source.error and own.relative <= min(found.tolerance, error.relative / 2):
            origin = f"is inherited from '{source.node or source.a}', which is off by {source.error:.2%}"
        else:
            origin = f"arises {place}"
        yield f"Given B's inputs it is {remaining}, so the error {origin}."
    elif len(suspects) > 1:
        yield f"It may arise anywhere {place}."


def tables(found: Comparison, own: OwnErrors, *, everything: bool, with_own: bool = False) -> Iterator[Section]:
    """The outputs come first. Without `everything`, what agrees among the rest is only counted."""
    if found.outputs:
        is_one_of_many = found.samples and not any(each.rows for each in found.outputs)
        title = f"Outputs, on {found.samples[0].name}" if is_one_of_many else "Outputs"
        yield Section(title, ("output", "verdict", *FIGURES, "top-1"), list(map(_output_row, found.outputs)))
    if samples := found.samples:
        shown = samples if everything else samples[:MOST_SAMPLES]
        rows = [(each.name, each.verdict, *figures(each.worst), top1_text(each.top1)) for each in shown]
        rest = (f"And {len(samples) - len(shown):,} better ones.",) * (shown != samples)
        yield Section("Samples, the worst first", ("sample", "verdict", *FIGURES, "top-1"), rows, rest)
    if found.has_inner_values:
        headings = ("node", "A", "B", "paired by", "verdict", *FIGURES, *["own error"] * with_own)
        pairs = [pair for pair in found.values.pairs if everything or pair.differs or (with_own and pair.a in own)]
        if with_own and not everything:
            pairs.sort(key=lambda pair: -own[pair.a].relative if pair.a in own else 0)
        caveat = (OWN_CAVEAT,) * (with_own and is_narrow(found))
        cells = [(pair.node or "input", *_pair_row(pair), *[_own_text(own.get(pair.a))] * with_own) for pair in pairs]
        if not everything:  # Exporters name a value after its node, and both are long.
            cells = [(node, name.replace(node, "…", len(node) > SHORT_NAME), *rest) for node, name, *rest in cells]
            cells = [(node, _unfused(ours), _unfused(theirs), *rest) for node, ours, theirs, *rest in cells]
        yield Section(f"Values: {found.values}", headings, cells, (*_unpaired(found.values, everything), *caveat))
    if found.tensors != Pairing():
        cells = [_pair_row(pair) for pair in found.tensors.pairs if everything or pair.differs]
        headings = ("A", "B", "paired by", "verdict", *FIGURES)
        yield Section(f"Tensors: {found.tensors}", headings, cells, _unpaired(found.tensors, everything))
    if found.nodes:
        yield Section("Nodes that differ", ("node", "difference"), [(each.node, each.what) for each in found.nodes])


def is_narrow(found: Comparison) -> bool:
    """Whether either side is quantised or of a narrow type, so that every layer has some error of its own."""
    return found.tolerance > NOISE["float32"] if found.criteria.tolerance is None else found.a.noise != found.b.noise


def figures(pair: Pair | None) -> tuple[str, ...]:
    if not (pair and (found := pair.difference)):
        return ("other shape" if pair else "-", "-", "-", "-")
    largest = f"{found.faults} NaN/Inf" if found.faults else f"{found.largest:.3g}"
    return largest, f"{found.relative:.3g}", f"{found.cosine:.6f}", f"{found.snr:.1f} dB"


def top1_text(top1: tuple[int, int] | None) -> str:
    if top1 is None:
        return "-"
    return ("same" if top1[0] else "other") if top1[1] == 1 else f"{top1[0]:,} of {top1[1]:,}"


def verdict_of(output: Output) -> str:
    return "not compared" if not output.pair else "differs" if output.differs else output.pair.verdict


def _unfused(name: str) -> str:
    """TensorFlow calls a value after every node that was fused into it."""
    return re.sub(";.*", ";…", name)


def _own_text(own: Difference | None) -> str:
    return f"{own.relative:.3g}" if own else "-"


def _output_row(output: Output) -> tuple[str, ...]:
    return output.name, verdict_of(output), *figures(output.pair), top1_text(output.top1)


def _pair_row(pair: Pair) -> tuple[str, ...]:
    return pair.a, "=" if pair.a == pair.b else pair.b, pair.how, pair.verdict, *figures(pair)


def _unpaired(pairing: Pairing, everything: bool) -> tuple[str, ...]:
    lines = []
    for side, names in (("A", pairing.only_a), ("B", pairing.only_b)):
        if shown := names if everything else names[:MOST_UNPAIRED]:
            lines.append(
                f"Only in {side}: {', '.join(shown)}{f', and {len(names) - len(shown):,} more' * (shown != names)}"
            )
    return tuple(lines)
