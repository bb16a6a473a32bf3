"""What `--json` prints."""

import json
import math
from collections.abc import Mapping
from typing import Any

import click


def print_json(data: Any) -> None:
    """JSON has neither NaN nor infinity, so such a figure is null."""
    click.echo(json.dumps(_finite(data), indent=2))


def top1_agreement(counts: tuple[int, int] | None) -> dict[str, float | None]:
    return {"top1_agreement": counts[0] / counts[1] if counts else None}


def _finite(data: Any) -> Any:
    if isinstance(data, Mapping):
        return {key: _finite(each) for key, each in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_finite, data))
    return None if isinstance(data, float) and not math.isfinite(data) else data
