from pathlib import Path

from click.testing import CliRunner

from netloupe.cli import main
from netloupe.io import load

MODEL = Path(__file__).parents[1] / "data/torchscript/python.pt"


def test_an_export_has_the_inputs_that_were_declared(tmp_path):
    declared = ["--declare-input", "x=float32:3", "--declare-input", "mask=bool:1"]
    assert CliRunner().invoke(main, ["edit", str(MODEL), *declared, "--out", str(tmp_path / "m.onnx")]).exit_code == 0
    graph = load(tmp_path / "m.onnx").graph
    found = {name: (graph.types[name].dtype.name, len(graph.types[name].shape)) for name in graph.inputs}
    assert found == {"x": ("float32", 3), "mask": ("bool", 1)}
