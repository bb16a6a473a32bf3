"""How a model wants its photos and its sound, in the terms of Hugging Face's `preprocessor_config.json`."""

from collections.abc import Mapping
from typing import Any

from netloupe.engine import Model

TOPIC = "preprocessor"
MAX_RATE = 768_000


def preprocessor_of(model: Model) -> Mapping[str, Any]:
    return data if isinstance(data := model.settings.get(TOPIC), dict) else {}


def sampling_rate(model: Model) -> int | None:
    """Of the sound that it takes or makes, in hertz."""
    rate = preprocessor_of(model).get("sampling_rate")
    return int(rate) if isinstance(rate, int | float) and 1 < rate <= MAX_RATE and rate == int(rate) else None
