"""ONNX Runtime as the reference of a comparison."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from netloupe.engine import ArrayTensor, InputError, Model, Run, Side
from netloupe.engine.arrays import Array, read_only
from netloupe.engine.comparing.measures import difference
from netloupe.engine.comparing.outputs import top1
from netloupe.engine.comparing.sequences import flattened
from netloupe.engine.running.program import graph_of
from netloupe.engine.wording import first_line
from netloupe.io.saving import save

NOTICEABLE = 80.0
"""The SNR, in decibels, below which the optimisations have done more than add up in another order."""


class OnnxRuntime:
    """Outputs come from a session with the default optimisations, as deployed. Those fuse the inner values away, so
    these come from a second session without any."""

    def __init__(self, run: Run) -> None:
        """For the run's model as it stands, on any inputs."""
        try:
            import onnxruntime
        except ImportError as error:
            raise InputError("ONNX Runtime is not installed. Install it with: pip install onnxruntime") from error
        model, self._graph = run.model, graph_of(run.model)
        self.title, self._failure = f"ONNX Runtime {onnxruntime.__version__}", ""
        side = Side.of_run(run)
        assert side.run
        # It has its own generator, so it is handed our draws.
        drawing = (self._graph.by_name[node] for node in side.run.alterations.seeds)
        self._drawn = [name for node in drawing for name in node.outputs if name and node.op != "Dropout"]
        self._labels = {
            each.outputs[0]: each.attributes.get("classlabels_strings") or each.attributes.get("classlabels_int64s", ())
            for node in self._graph.nodes
            for each in node.lowering
            if each.op == "ZipMap"
        }
        """For the values that it gives as maps, and we as rows."""
        with tempfile.TemporaryDirectory() as folder:
            save(Model(self._graph, model.tensors), path := Path(folder, "model.onnx"), warn=lambda _: None)
            proto = onnx.load(path, load_external_data=False)
            _feed_instead(proto, {name: side.value(name) for name in self._drawn})
            self._outputs = [each.name for each in proto.graph.output]
            made = {name for node in proto.graph.node for name in node.output} - {*self._outputs}
            self._inner = [name for name in side.names if name in made]
            try:
                self._deployed = _session(onnxruntime, proto, path, optimised=True)
                proto.graph.output.extend(map(helper.make_empty_tensor_value_info, self._inner))
                self._plain = _session(onnxruntime, proto, path, optimised=False)
            except Exception as error:  # Its errors share no class of their own.
                self._failure = f"{self.title} cannot load it: {first_line(error)}"

    def side(self, run: Run) -> Side:
        """Its values on the inputs of this run."""
        ours, failed = Side.of_run(run), Side(self.title, graph=self._graph, failure=self._failure)
        if self._failure:
            return failed
        fed = [each.name for each in self._plain.get_inputs()]
        inputs = {name: np.array(ours.value(name), order="C") for name in fed}
        try:
            deployed = self._results(self._deployed, self._outputs, inputs)
            plain = self._results(self._plain, [*self._outputs, *self._inner], inputs)
        except Exception as error:
            return replace(failed, failure=f"{self.title} cannot run it: {first_line(error)}")
        values = inputs | {self._graph.resolve(name): flattened(each) for name, each in (plain | deployed).items()}
        stored = {
            name: ArrayTensor.of(read_only(each)) for name, each in values.items() if isinstance(each, np.ndarray)
        }
        notes = {name: text for name in self._outputs if (text := _effect(name, deployed[name], plain[name]))}
        optimised = frozenset(map(self._graph.resolve, notes))
        return Side(self.title, graph=self._graph, stored=stored, notes=tuple(notes.values()), optimised=optimised)

    def _results(self, session: Any, names: Sequence[str], inputs: Mapping[str, Array]) -> dict[str, Any]:
        found = dict(zip(names, session.run(names, inputs), strict=True))
        for name in found.keys() & self._labels.keys():
            found[name] = np.array([[row[label] for label in self._labels[name]] for row in found[name]], np.float32)
        return found


def _session(runtime: Any, proto: onnx.ModelProto, path: Path, *, optimised: bool) -> Any:
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    # Idle threads that spin would take the cores from our own run.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimised:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    path.write_bytes(proto.SerializeToString())
    return runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _feed_instead(proto: onnx.ModelProto, values: Mapping[str, Array]) -> None:
    for node in [each for each in proto.graph.node if not values.keys().isdisjoint(each.output)]:
        proto.graph.node.remove(node)
    for name, array in values.items():
        proto.graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        )


def _effect(name: str, deployed: Array | Sequence[Any], plain: Array | Sequence[Any]) -> str:
    if not (isinstance(deployed, np.ndarray) and isinstance(plain, np.ndarray) and deployed.shape == plain.shape):
        return ""
    if (found := difference(deployed, plain)).snr >= NOTICEABLE and not found.faults:
        return ""
    same, places = top1(deployed, plain) or (0, 0)
    where = f" in {places - same:,} of {places:,} places" if places > 1 else ""
    flips = f", and has another class first{where}" if same < places else ""
    return (
        f"ONNX Runtime's optimisations change '{name}': it is {found.snr:.1f} dB from the unoptimised run{flips}. "
        "The outputs here are the optimised ones, and the inner values are not."
    )
