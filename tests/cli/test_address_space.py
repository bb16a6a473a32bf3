"""Under `ulimit -v`, a command works, or ends with a message that names the limit."""

import math
import subprocess
import sys

import onnx
import pytest
from onnx import TensorProto, helper

from netloupe.engine.warmup import warm_up

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")


def limited(megabytes, command, path, side):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4, side, side]) for name in "xy")
    nodes = [helper.make_node("Concat", ["x"] * 16, ["wide"], axis=1), helper.make_node("Relu", ["wide"], ["y"])]
    y.type.tensor_type.shape.dim[1].dim_value = 64
    graph = helper.make_graph(nodes, "widening", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]), path)
    warm_up()
    words = [sys.executable, "-P", "-m", "netloupe.cli", command, path]
    shell = ["sh", "-c", f'ulimit -v {math.ceil(megabytes * 10**6 / 1024)}; exec "$@"', "sh"]
    return subprocess.run([*shell, *words], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(("megabytes", "command"), [(262, "info"), (671, "run")])
def test_a_small_model_needs_little(tmp_path, megabytes, command):
    done = limited(megabytes, command, tmp_path / "m.onnx", 64)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("megabytes", "command", "side", "message"),
    [
        (100, "info", 8, "allows 100 MB"),
        (400, "run", 8, "needs 536 MB"),
        (800, "open", 8, "needs 1,073 MB"),
        (1000, "run", 2000, "needs 2.0 GB of memory here"),
        (600, "run", 8000, "allows 600 MB"),
    ],
)
def test_too_low_a_limit_is_named(tmp_path, megabytes, command, side, message):
    done = limited(megabytes, command, tmp_path / "m.onnx", side)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert message in done.stderr and "`ulimit -v`" in done.stderr
