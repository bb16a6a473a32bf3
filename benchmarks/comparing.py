"""What a comparison of every value and tensor costs, against the two plain runs."""

from timing import best_times
from torch import nn
from workloads import NETWORKS, Workload, noise

from netloupe.engine import Control, Criteria, Session
from netloupe.io import load
from netloupe.io.comparing.references import Reference, compare_with


def encoder():
    return nn.Sequential(
        *(nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True) for _ in range(6))
    )


def ratios(path, shape):
    """B has its first weight changed a little, so that no value after it is merely equal."""
    a, b, inputs = load(path), load(path), {}
    first = next(name for name in b.graph.weights if b.tensors[name].size > 100)
    b.edit(first, b.tensors[first].read() * 1.001)
    inputs[a.graph.inputs[0]] = noise(shape)
    sessions, reference = [Session(a), Session(b)], Reference.of_model("B", lambda: b)

    def comparing(**criteria):
        return lambda: compare_with(sessions[0].start(inputs), reference, Criteria(**criteria), Control())

    def plain():
        return [each.run(inputs) for each in sessions]

    times = best_times({"plain": plain, "whole": comparing(), "outputs": comparing(cosine=0.999)}, rounds=5)
    return times["plain"], (times["whole"] / times["plain"], times["outputs"] / times["plain"])


def report(scratch):
    print("\n| Network | Two plain runs | Everything | Outputs alone |\n|---|---|---|---|")
    for name, workload in (NETWORKS | {"Transformer of MiniLM's size": Workload(encoder, (1, 128, 384))}).items():
        workload.export(path := scratch / "compared.onnx")
        seconds, found = ratios(path, workload.shape)
        print(f"| {name} | {seconds * 1e3:.0f} ms | {' | '.join(f'{each:.1f}×' for each in found)} |", flush=True)
