import json

import numpy as np

from netloupe.engine import ArrayTensor, operator
from netloupe.io import Contents, Format, FormatError, file_format


@operator("Snake", domain="com.acme")
def snake(x, *, alpha=1.0):
    return x + np.sin(alpha * x) ** 2 / alpha


@snake.gradient("x")
def _(upstream, x, alpha):
    return upstream * (1 + np.sin(2 * alpha * x))


@snake.shape
def _(x):
    return x


@file_format
class Acme(Format):
    """The line ACME, then a JSON object of nested lists."""

    name = "acme"
    title = "Acme weights"
    suffixes = (".acme",)

    def recognises(self, probe):
        return probe.head.startswith(b"ACME\n")

    def read(self, path):
        try:
            lists = json.loads(path.read_bytes()[5:])
            return Contents({name: ArrayTensor.of(np.array(each, np.float32)) for name, each in lists.items()})
        except (ValueError, TypeError, AttributeError) as error:
            raise FormatError(f"its weights cannot be read: {error}") from error

    def holds(self, graph):
        return graph is None

    def write(self, job):
        lists = {name: tensor.read().tolist() for name, tensor in job.each_tensor()}
        job.staging.file(job.path).write_bytes(b"ACME\n" + json.dumps(lists).encode())
