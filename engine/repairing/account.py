"""A repair in words, the same for the terminal and the window."""

import math
from collections.abc import Sequence

from netloupe.engine.comparing.account import top1_sentences
from netloupe.engine.memory import size_text
from netloupe.engine.repairing.accuracy import Accuracy, decibels
from netloupe.engine.repairing.measuring import Mixture
from netloupe.engine.repairing.search import Sensitivity
from netloupe.engine.wording import counted


def account(narrow: Mixture, mixed: Mixture, wide_size: int, samples: Sequence[str]) -> str:
    """How near the outputs are to the wide model's, and at what size."""
    count, accuracy = len(mixed.restored), mixed.accuracy
    restored = counted(count, "layer") if count else "no layer"
    state = "hold NaN or Inf" if accuracy.error == math.inf else f"are at {snr_text(accuracy.snr)}"
    state = state if accuracy.error else "are the original's"
    if count and math.isfinite(gain := accuracy.gain_over(narrow.accuracy)):
        state += f", {abs(gain):.1f} dB {'better' if gain >= 0 else 'worse'}"
    size = f"{size_text(mixed.size)}, {mixed.size / wide_size:.0%} of the original"
    return " ".join(
        [f"With {restored} restored the outputs {state}.", f"The file is {size}.", *_details(accuracy, samples)]
    )


def _details(accuracy: Accuracy, samples: Sequence[str]) -> list[str]:
    sentences = []
    if len(samples) > 1 and accuracy.error:
        error, name = max(zip(accuracy.errors, samples, strict=True))
        sentences.append(f"The worst of {len(samples):,} samples is {name} ({snr_text(decibels(error))}).")
    return sentences + top1_sentences(accuracy.top1)


def snr_text(snr: float) -> str:
    return f"{snr:.1f} dB" if math.isfinite(snr) else "exact" if snr > 0 else "NaN or Inf"


def share_text(damage: Sensitivity) -> str:
    return f"{damage.share:.1%}" if damage.snr > -math.inf else "NaN"


def gain_text(gain: float | None) -> str:
    return "" if gain is None else f"{round(gain, 1) + 0.0:+.1f} dB".replace("inf", "∞")


def added_text(damage: Sensitivity) -> str:
    return f"+{size_text(damage.added_bytes)}" if damage.added_bytes >= 100 else "-"
