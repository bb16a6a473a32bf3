"""Makes the example, and trains it with Netloupe itself: `python -m netloupe.resources.make_example`."""

import functools
import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import nibabel
import numpy as np
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

from netloupe.engine import Adam, ArrayTensor, Model, Session, Trainer
from netloupe.engine.arrays import Array
from netloupe.io import load, save
from netloupe.resources import EXAMPLE

SIDE = 48
VOXEL_MM = float(EXAMPLE.options["spacing"])
AFFINE = np.array([[0, 0, -VOXEL_MM, 94], [0, -VOXEL_MM, 0, 94], [VOXEL_MM, 0, 0, -94], [0, 0, 0, 1]])
"""The axes run to the top of the head, to its back and to its left."""
WIDTHS = (8, 16, 32)
RATES_AND_STEPS = ((5e-3, 1200), (1e-3, 600), (2e-4, 200))
TRAINING_SCANS = 500
"""Training takes the seeds below this. The scan that ships, and those that the model is judged on, lie above it."""
SHIPPED_SEED = 1003
CASES = {
    "head_1": (1004, (52, 52, 52), "RAS", 1.0),
    "head_2": (1007, (36, 60, 60), "LPS", 1.0),
    "head_3": (1010, (52, 52, 52), "PIL", 0.55),
}
"""Whole scans: the seed, the voxels from foot to head, front to back and side to side, the order in which they are
stored, and what is left of the signal where a coil is weak."""
CASE_REACH = 1.1


@functools.cache
def synthetic_scan(seed: int, shape: tuple[int, ...] = (SIDE,) * 3, reach: float = 1) -> tuple[Array, Array]:
    """A head with a bright skull, folded tissue, dark ventricles and up to three lesions; and the lesions' mask.

    `reach` is the field of view, as a multiple of that which the network is trained on.
    """
    rng = np.random.default_rng(seed)
    grid = np.stack(np.meshgrid(*(np.linspace(-reach, reach, size, dtype=np.float32) for size in shape), indexing="ij"))

    def ripples(frequency: float) -> Array:
        directions, phases = rng.normal(0, frequency, (8, 3)), rng.uniform(0, 2 * math.pi, (8, 1, 1, 1))
        angles = np.einsum("wa,adhk->wdhk", directions.astype(np.float32), grid) + phases.astype(np.float32)
        return np.asarray(np.sin(angles).sum(0) / 2)

    def radius(centre: Any, semi_axes: Any) -> Array:
        centre, semi_axes = np.array([centre, semi_axes], np.float32)[..., None, None, None]
        return np.asarray(np.linalg.norm((grid - centre) / semi_axes, axis=0))

    def inside(distance: Array, softness: float) -> Array:
        return np.asarray(0.5 - 0.5 * np.tanh((distance - 1) / softness))

    head = radius(rng.normal(0, 0.02, 3), rng.uniform(0.95, 1.02, 3) * (0.8, 0.9, 0.74))
    scan = 0.9 * (inside(head, 0.03) - inside(head / 0.92, 0.03))
    scan += inside(head / 0.86, 0.03) * (0.42 + 0.1 * np.tanh(2 * ripples(7)))
    for side in (-1, 1):
        scan *= 1 - 0.75 * inside(radius((0.08, 0, 0.12 * side), (0.13, 0.3, 0.07)), 0.2)
    mask = np.zeros(scan.shape, bool)
    for _ in range(rng.integers(1, 4)):
        lesion = radius(rng.uniform(-0.28, 0.28, 3), rng.uniform(0.11, 0.24, 3)) + 0.1 * ripples(5)
        scan += (rng.uniform(0.72, 0.95) - scan) * inside(lesion, 0.15)
        mask |= lesion < 1
    scan = scan * (1 + 0.06 * ripples(1)) + rng.normal(0, 0.03, scan.shape)
    return np.abs(scan).astype(np.float32), mask.astype(np.uint8)


class Scans:
    names: Collection[str] = ("scan", "output_0")

    def __len__(self) -> int:
        return TRAINING_SCANS

    def take(self, samples: Sequence[int]) -> Mapping[str, Array]:
        pairs = zip(self.names, zip(*map(synthetic_scan, samples), strict=True), strict=True)
        return {name: np.stack(arrays)[:, None] for name, arrays in pairs}


def dice(model: Model, seeds: Iterable[int]) -> list[float]:
    session, scores = Session(model), []
    for scan, mask in map(synthetic_scan, seeds):
        found = session.run({"scan": scan[None, None]})["output_0"][0, 0] > 0.5
        scores.append(float(2 * (found & (mask > 0)).sum() / (found.sum() + mask.sum())))
    return scores


class UNet:
    """The graph's nodes, and freshly initialised weights."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.weights: dict[str, Array] = {}
        self._rng = np.random.default_rng(0)
        x, skips = self._add("input", "scan", attrs={"shape": [1, 1, SIDE, SIDE, SIDE]}), []
        for level, (inputs, outputs) in enumerate(zip((1, *WIDTHS), WIDTHS, strict=False)):
            skips.append(x := self._stage(f"encoder.{level}", x, inputs, outputs, 2 if level else 1))
        for level in reversed(range(len(WIDTHS) - 1)):
            name, width = f"decoder.{level}", WIDTHS[level]
            filters = self._filters(f"{name}.up.weight", WIDTHS[level + 1], width, 2)
            x = self._kernel("nn.conv3d_transpose", f"{name}.up", x, filters, strides=2)
            x = self._stage(
                name, self._kernel("concatenate", f"{name}.join", x, skips[level], axis=1), 2 * width, width, 1
            )
        head = self._filters("head.conv.weight", 1, WIDTHS[0], 1), self._constant("head.conv.bias", np.full(1, -3.0))
        self._kernel("sigmoid", "head.sigmoid", self._kernel("nn.conv3d", "head.conv", x, *head))

    def as_json(self) -> str:
        lines = ",\n".join(f"    {json.dumps(node)}" for node in self.nodes)
        return f'{{\n  "nodes": [\n{lines}\n  ],\n  "heads": [{len(self.nodes) - 1}]\n}}\n'

    def _stage(self, name: str, x: int, inputs: int, outputs: int, stride: int) -> int:
        for number, (channels, step) in enumerate(((inputs, stride), (outputs, 1)), 1):
            conv, norm = f"{name}.conv{number}", f"{name}.norm{number}"
            filters = self._filters(f"{conv}.weight", outputs, channels, 3)
            x = self._kernel("nn.conv3d", conv, x, filters, padding=1, strides=step)
            affine = (
                self._constant(f"{norm}.scale", np.ones(outputs)),
                self._constant(f"{norm}.shift", np.zeros(outputs)),
            )
            x = self._kernel("nn.instance_norm", norm, x, *affine)
            x = self._kernel("nn.leaky_relu", f"{name}.act{number}", x, alpha=0.01)
        return x

    def _filters(self, name: str, first: int, second: int, size: int) -> int:
        return self._constant(
            name, self._rng.normal(0, math.sqrt(2 / (second * size**3)), (first, second, *[size] * 3))
        )

    def _constant(self, name: str, values: Array) -> int:
        self.weights[name] = values.astype(np.float32)
        return self._add("const", name)

    def _kernel(self, op: str, label: str, *inputs: int, **attributes: Any) -> int:
        return self._add("kernel", op, inputs=inputs, attrs={"label": label, **attributes})

    def _add(self, op: str, name: str, **rest: Any) -> int:
        self.nodes.append({"op": op, "name": name, **rest})
        return len(self.nodes) - 1


def write_cases() -> None:
    for name, (seed, shape, codes, signal) in CASES.items():
        scan, mask = synthetic_scan(seed, shape, CASE_REACH)
        scan = scan * np.interp(np.linspace(-1, 1, shape[2]), (-0.15, 0.1), (1, signal))
        affine = AFFINE * (*(CASE_REACH * (SIDE - 1) / (size - 1) for size in shape), CASE_REACH)
        affine[3, 3] = 1
        turn = ornt_transform(io_orientation(affine), axcodes2ornt(codes))
        for folder, volume in ((EXAMPLE.scans, scan), (EXAMPLE.labels, mask)):
            folder.mkdir(exist_ok=True)
            image = nibabel.Nifti1Image(volume, affine, dtype=np.uint8).as_reoriented(turn)
            image.to_filename(folder / f"{name}.nii.gz")


def main() -> None:
    EXAMPLE.graph.parent.mkdir(exist_ok=True)
    unet, (scan, mask) = UNet(), synthetic_scan(SHIPPED_SEED)
    EXAMPLE.graph.write_text(unet.as_json(), encoding="utf-8")
    for path, volume in ((EXAMPLE.inputs["scan"], scan), (EXAMPLE.targets["output_0"], mask)):
        stored = np.int16 if volume.dtype.kind == "f" else volume.dtype
        nibabel.Nifti1Image(volume, AFFINE, dtype=stored).to_filename(path)
    write_cases()

    model = Model(load(EXAMPLE.graph).graph, {name: ArrayTensor.of(array) for name, array in unet.weights.items()})
    for rate, steps in RATES_AND_STEPS:
        for step in Trainer(model, Scans(), Adam(rate=rate), "dice_cross_entropy", batch=1).train(steps):
            if step.number % 100 == 0:
                print(f"step {step.number}: loss {step.loss:.4f}", flush=True)
    save(Model(None, model.tensors), EXAMPLE.weights)
    scores = dice(model, range(TRAINING_SCANS, TRAINING_SCANS + 50))
    print(f"Dice on {len(scores)} unseen scans: mean {np.mean(scores):.3f}, lowest {min(scores):.3f}")


if __name__ == "__main__":
    main()
