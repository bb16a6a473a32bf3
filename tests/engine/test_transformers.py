"""What ONNX Runtime cannot vouch for in Attention."""

import numpy as np
import pytest
from building import assert_close, model_of, node, normal
from onnx.reference import ReferenceEvaluator

from netloupe.engine import NodeError, Session
from netloupe.engine.operators.protos import node_proto

QKV = {"q": normal(2, 4, 5, 8), "k": normal(2, 2, 7, 8), "v": normal(2, 2, 7, 8, seed=1)}


def attended(feeds, outputs="y", **attributes):
    attention = node("Attention", " ".join(feeds), outputs, 25, **attributes)
    return Session(model_of([attention], " ".join(feeds), outputs)).run(feeds), attention.lowering[0]


@pytest.mark.parametrize(
    "attributes",
    [
        {"left_window_size": 1, "is_causal": 1},
        {"left_window_size": 2, "right_window_size": 1},
        {"softmax_precision": 11},
    ],
)
def test_windows_and_short_masks_agree_with_the_reference(attributes):
    feeds = QKV | {"mask": normal(4, 5, 3)}
    got, primitive = attended(feeds, **attributes)
    assert_close(got["y"], ReferenceEvaluator(node_proto(primitive)).run(None, feeds)[0])


def test_a_query_that_sees_nothing_gives_zeros_but_a_nan_stays():
    q = QKV["q"].copy()
    q[0, 0, 1, 0] = np.nan
    y = attended(QKV | {"q": q, "mask": np.tri(5, 7, -1, bool)})[0]["y"]
    assert not y[:, :, 0].any()
    assert np.isnan(y[0, 0, 1]).all()


def test_the_caches_of_a_half_precision_attention_keep_their_type():
    got = attended({name: each.astype(np.float16) for name, each in QKV.items()}, "y keys values")[0]
    assert {each.dtype.name for each in got.values()} == {"float16"}


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        ({"k": normal(2, 2, 7, 4)}, "do not fit"),
        ({"mask": normal(3, 7)}, "a mask of 3×7"),
        ({"q": normal(2, 5, 32)}, "q_num"),
    ],
)
def test_a_misshapen_attention_never_reaches_the_kernel(changed, complaint):
    with pytest.raises(NodeError, match=complaint):
        attended(QKV | changed)
