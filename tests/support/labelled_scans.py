"""A folder of scans whose labels follow from their intensities, and a model that can learn them."""

import nibabel
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LABELS = 0, 1, 4


def case(seed):
    generator, classes = np.random.default_rng(seed), np.zeros((14, 12, 10), int)
    for number in (1, 2):
        x, y, z = generator.integers(0, 7, 3)
        classes[x : x + 3, y : y + 4, z : z + 3] = number
    scan = np.take([0, 2, -2], classes) + generator.normal(0, 0.3, classes.shape)
    return scan.astype(np.float32), np.take(LABELS, classes).astype(np.uint8)


def write_cases(folder, names="abc"):
    for seed, name in enumerate(names):
        for array, file in zip(case(seed), (f"imagesTr/{name}_0000.nii.gz", f"labelsTr/{name}.nii.gz"), strict=True):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(array, np.diag([-1, 1, 2, 1])), folder / file)
    return folder


def write_network(path, heads=3):
    """It judges each voxel by itself."""
    shapes = {"w": (heads, 1, 1, 1, 1), "b": heads}
    weights = [numpy_helper.from_array(np.zeros(shape, np.float32), name) for name, shape in shapes.items()]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ("n", 1, "depth", "height", "width"))
    nodes, y = [helper.make_node("Conv", ["x", "w", "b"], ["y"])], helper.make_empty_tensor_value_info("y")
    graph = helper.make_graph(nodes, "voxels", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path
