"""The operators that run, from the registry and from the table of those that onnx.reference may run."""

import textwrap

from netloupe.engine.operators import registry, trusted


def fill(field):
    own = registry.operators()
    smooth = {name for name, (entry, *_) in own.items() if entry.rules or entry.traits.control_flow}
    names = {
        "with gradients": smooth,
        "forward only": own.keys() - smooth,
        "reference": {op for domain, op in trusted.TRUSTED if not domain} - own.keys(),
        "other domains": {op for domain, op in trusted.TRUSTED if domain},
    }[field]
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)) + ".", 120)
