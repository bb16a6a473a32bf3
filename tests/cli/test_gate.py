"""`netloupe diff` as the gate of a build."""

import json
import shlex
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner
from faults import SCAN, write_network

from netloupe.cli import main
from netloupe.io import load, save

NODES = ["enc.conv1", "enc.norm", "enc.act", "dec.conv2", "dec.act", "dec.head"]


@pytest.fixture(autouse=True)
def files(here):
    np.save("scan.npy", SCAN)
    write_network("net.onnx")
    write_network("bad.onnx", "channel")


def netloupe(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def by_runtime(path, scan=SCAN):
    return onnxruntime.InferenceSession(path).run(None, {"x": scan})[0].astype(float)


def snr(scan):
    a, b = by_runtime("net.onnx", scan), by_runtime("bad.onnx", scan)
    return 10 * np.log10((b**2).sum() / ((a - b) ** 2).sum())


def rewritten(path, change):
    change(proto := onnx.load("net.onnx"))
    onnx.save(proto, path)


def test_one_verdict_decides_the_headline_the_json_and_the_status():
    def unknown(proto):
        proto.graph.node[-1].op_type, proto.graph.node[-1].domain = "Mystery", "custom"
        proto.opset_import.append(onnx.helper.make_opsetid("custom", 1))

    rewritten("odd.onnx", unknown)
    cases = [("net net", "agree", "They agree"), ("net bad", "differ", "They differ")]
    for names, verdict, headline in [*cases, ("odd odd", "incomplete", "The comparison is incomplete")]:
        line = "diff {}.onnx {}.onnx --input scan.npy".format(*names.split())
        assert netloupe(line, verdict != "agree").stdout.splitlines()[-1].startswith(headline)
        assert json.loads(netloupe(f"{line} --json", verdict != "agree").stdout)["verdict"] == verdict


def test_the_outputs_come_first_with_the_runtimes_figures():
    a, b = by_runtime("net.onnx"), by_runtime("bad.onnx")
    said = netloupe("diff net.onnx bad.onnx --input scan.npy", 1).stdout
    assert said.index("Outputs") < said.index(f"{snr(SCAN):.1f} dB") < said.index("Values")
    [output] = json.loads(netloupe("diff net.onnx bad.onnx --input scan.npy --json", 1).stdout)["outputs"]
    assert output["largest_error"] == pytest.approx(abs(a - b).max(), rel=1e-4)
    assert output["top1_agreement"] == np.mean(a.argmax(1) == b.argmax(1))
    line = "diff net.onnx bad.onnx --input scan.npy --outputs-only --rtol 0 --atol"
    netloupe(f"{line} {abs(a - b).max() * 1.01}")
    netloupe(f"{line} {abs(a - b).max() * 0.99}", 1)


def test_own_errors_put_the_faulty_node_first():
    lines = netloupe("diff net.onnx bad.onnx --input scan.npy --own-errors", 1).stdout.splitlines()
    heading = next(number for number, line in enumerate(lines) if line.endswith("own error"))
    assert lines[heading + 1].startswith("dec.conv2 ") and lines[heading + 2].endswith(" 0")


@pytest.mark.parametrize("source", ["scans", "scans.npy"])
def test_the_worst_of_many_samples_is_named(source):
    scans = np.random.default_rng(3).standard_normal((5, *SCAN.shape)).astype(np.float32) ** 3
    Path("scans").mkdir()
    for number, scan in enumerate(scans):
        np.save(f"scans/case{number}.npy", scan)
    np.save("scans.npy", scans[:, 0])
    samples = json.loads(netloupe(f"diff net.onnx bad.onnx --input {source} --json", 1).stdout)["samples"]
    names = [f"case{n}.npy" if source == "scans" else f"row {n}" for n in np.argsort(list(map(snr, scans)))]
    assert [each["name"] for each in samples] == names


def test_the_runtime_is_compared_value_by_value():
    found = json.loads(netloupe("diff net.onnx --against onnxruntime --input scan.npy --json").stdout)
    assert [pair["node"] for pair in found["values"]["pairs"]] == [None, *NODES] and not found["notes"]
    line = "diff net.onnx --against onnxruntime --input scan.npy --precision dec.conv2=bfloat16 --tolerance 2e-4"
    assert "first divergence is at 'dec.conv2'" in netloupe(line, 1).stdout


def test_outputs_that_the_runtimes_optimisations_change_are_the_deployed_ones(monkeypatch):
    class Careless(onnxruntime.InferenceSession):
        def run(self, names, inputs):
            level = self.get_session_options().graph_optimization_level
            factor = 1 if level == onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL else 1.1
            return [each * np.float32(factor) for each in super().run(names, inputs)]

    monkeypatch.setattr(onnxruntime, "InferenceSession", Careless)
    said = netloupe("diff net.onnx --against onnxruntime --input scan.npy", 1).output
    assert "20.0 dB from the unoptimised run" in said and "comes from B's optimisations" in said
    assert "arises" not in said


def test_a_missing_runtime_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "pip install onnxruntime" in netloupe("diff net.onnx --against onnxruntime --seed 0", 2).output


def test_a_report_lists_every_value_as_text_and_needs_no_other_file():
    name = "<script src=x>|*a*&amp;"
    rewritten("named.onnx", lambda proto: setattr(proto.graph.node[2], "name", name))
    netloupe("diff named.onnx bad.onnx --input scan.npy --report out.HTML", 1)
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed(Path("out.HTML").read_text("utf-8"))
    assert {name, *NODES} - {*texts} == {"enc.act"} and not tags & {"script", "link", "src", "href"}
    netloupe("diff named.onnx bad.onnx --input scan.npy --report out.md", 1)
    text = Path("out.md").read_text("utf-8")
    assert text.startswith("# They differ") and r"| &lt;script src=x&gt;\|\*a\*&amp;amp; |" in text
    assert ".html or .md" in netloupe("diff net.onnx bad.onnx --report net.onnx", 2).output


def test_a_changed_graph_with_the_same_tensors_does_not_pass_without_inputs():
    rewritten("tanh.onnx", lambda proto: setattr(proto.graph.node[2], "op_type", "Tanh"))
    assert "is Relu, and B's is Tanh" in netloupe("diff net.onnx tanh.onnx", 1).stdout
    save(load("net.onnx"), "copy.sqlite")
    assert "same nodes and tensors" in netloupe("diff net.onnx copy.sqlite").stdout
