"""Gating a build in the window."""

import numpy as np
import onnx
import pytest
from faults import SCAN, write_network
from PySide6.QtCore import QPoint

from netloupe.gui.debugging.criteria import CriteriaDialog


@pytest.fixture
def comparing(newcomer, tmp_path):
    np.save(tmp_path / "scan.npy", SCAN)
    newcomer.drop(write_network(tmp_path / "net.onnx"), tmp_path / "scan.npy")
    newcomer.press("Ctrl+Shift+O")
    newcomer.choose_file(write_network(tmp_path / "bad.onnx", "channel"))
    return newcomer


def test_the_outputs_come_first_and_criteria_change_the_verdict(comparing):
    panel = comparing.bench.compare
    assert panel.verdict.text().startswith("They differ") and panel.kind.value == "outputs"
    [entry] = panel.sheet.rows
    assert entry.title == "y" and entry.top1[1] == SCAN.size
    comparing.command("criteria")
    [dialog] = comparing.dialogs(CriteriaDialog)
    comparing.click(dialog.outputs_only, QPoint(8, dialog.outputs_only.height() // 2))
    comparing.type(dialog.fields["cosine"], "2")
    assert "between -1 and 1" in dialog.problem.text()
    comparing.type(dialog.fields["cosine"], "0.9")
    assert panel.verdict.text().startswith("They agree. The outputs are at a cosine of 0.9")
    assert not panel.kind.buttons["values"].isVisible()


def test_an_output_without_a_partner_is_incomplete(comparing, tmp_path):
    proto = onnx.load(tmp_path / "net.onnx")
    proto.graph.output.append(onnx.helper.make_empty_tensor_value_info("a1"))
    onnx.save(proto, tmp_path / "more.onnx")
    comparing.press("Ctrl+Shift+O")
    comparing.choose_file(tmp_path / "more.onnx")
    assert comparing.bench.compare.verdict.text().startswith("The comparison is incomplete. The output 'a1' is only")


def test_a_folder_of_samples_and_its_report(comparing, tmp_path):
    (folder := tmp_path / "scans").mkdir()
    np.save(folder / "flat.npy", SCAN * 0 + 1)
    np.save(folder / "noise.npy", SCAN)
    comparing.command("compare-samples")
    comparing.choose_file(folder)
    comparing.click((panel := comparing.bench.compare).kind.buttons["samples"])
    worst, best = panel.sheet.rows
    assert (
        worst.pair.difference.snr < best.pair.difference.snr and f"the worst is {worst.title}" in panel.verdict.text()
    )
    header = panel.sheet.horizontalHeader()
    comparing.click(header.viewport(), QPoint(header.sectionViewportPosition(6) + 10, 5))  # The best SNR first.
    assert panel.sheet.rows == [best, worst]
    for row, is_at_hand in enumerate((False, True)):
        comparing.workspace.selection.set(None, None)
        comparing.click_item(panel.sheet, panel.sheet.model().index(row, 0))
        assert bool(comparing.workspace.selection.key) == is_at_hand
    comparing.command("report")
    comparing.choose_file(tmp_path / "gate.html")
    page = (tmp_path / "gate.html").read_text("utf-8")
    assert all(word in page for word in ("They differ", "flat.npy", "noise.npy", "dec.conv2"))
    comparing.workspace.comparing.write_report(tmp_path / "last.html", [], lambda: None)
    comparing.workspace.comparing.end()
    comparing.wait()
    assert "They differ" in (tmp_path / "last.html").read_text("utf-8")


def test_the_runtime_as_the_reference_follows_edits(comparing):
    comparing.command("compare-onnxruntime")
    verdict = comparing.bench.compare.verdict
    assert verdict.text().startswith("They agree") and "B is ONNX Runtime" in verdict.text()
    before = comparing.workspace.comparing.result.b.value("y")
    comparing.press("Ctrl+D")
    comparing.click_panel("Tensors")
    comparing.edit("dec.head.weight", "x * 2")
    assert verdict.text().startswith("They agree")
    np.testing.assert_allclose(comparing.workspace.comparing.result.b.value("y"), 2 * before, rtol=1e-5)


def test_a_quantised_weight_shows_its_real_values_beside_its_integers(newcomer, tmp_path):
    levels, scales = np.arange(-6, 6, dtype=np.int8).reshape(3, 4), np.float32([0.5, 0.25, 2])
    graph = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        net (float[1, 3] x) => (float[1, 4] y) { real = DequantizeLinear <axis = 0> (w, s)  y = MatMul(x, real) }""")
    graph.graph.initializer.extend(map(onnx.numpy_helper.from_array, (levels, scales), "ws"))
    onnx.save(graph, tmp_path / "int8.onnx")
    newcomer.drop(tmp_path / "int8.onnx")
    newcomer.click_tensor("w")
    [real] = newcomer.reading.companions
    assert (newcomer.reading.array == levels).all() and (real.array == levels * scales[:, None]).all()
    position = newcomer.inspector.focus.position
    assert newcomer.inspector.readout.text().endswith(f"= {levels[position]} | {real.array[position]}")
    newcomer.edit("s", "x * 2")
    newcomer.click_tensor("w")
    assert (newcomer.reading.companions[0].array == 2 * real.array).all()
