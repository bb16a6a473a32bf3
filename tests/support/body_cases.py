"""Small ONNX models with control flow, and inputs for them."""

import numpy as np
import onnxruntime
from building import normal
from onnx import parser

from netloupe.io import load

# Both branches have a `k`, a `u` and a `t1` of their own.
NESTED = """g (float[3] x, int64 n) => (float[3] y, float[N, 3] trace)
<float[3] outer = {0.5, -0.25, 0.75}> {
    [loop] y, trace = Loop (n, "", x) <
    body = body (int64 i, bool go, float[3] h) => (bool on, float[3] next, float[3] seen)
    <int64 two = {2}, float[3] w = {0.1, 0.2, 0.3}> {
        [keep] on = Identity (go)
        [parity] odd = Mod (i, two)
        [test] is_odd = Cast <to = 9> (odd)
        [choice] t = If (is_odd) <
            then_branch = a () => (float[3] t1) <float[3] k = {1.5, 0.5, -1}> {
                [scale] u = Mul (h, k)
                [wave] t1 = Sin (u)
            },
            else_branch = b () => (float[3] t1) {
                k = Constant <value = float[3] {0.3, 0.6, 0.9}> ()
                [shift] u = Add (h, k)
                [weigh] t1 = Mul (u, outer)
            }>
        [bias] next = Add (t, w)
        [mix] seen = Mul (next, x)
    }>
}"""

SCAN = """g (float[2] h0, float[2, 4] x, float[4, 2] z) => (float[2] h, float[2, 4] y, float[4, 2] same)
<float[2] w = {0.5, -0.7}> {
    h, y, same = Scan (h0, x, z) <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
        scan_output_axes = [1, 0], scan_output_directions = [1, 0],
        body = body (float[2] s, float[2] a, float[2] b) => (float[2] s2, float[2] o, float[2] p) {
            m = Mul (s, w)
            k = Sum (m, a, b)
            s2 = Tanh (k)
            o = Mul (s2, a)
            p = Identity (s2)
        }>
}"""

BATCHED_SCAN = """g (int64[2] n, float[2, 3] h0, float[2, 4, 3] x) => (float[2, 3] h, float[2, 4, 3] y) {
    h, y = Scan (n, h0, x) <num_scan_inputs = 1, directions = [1],
        body = body (float[3] s, float[3] a) => (float[3] s2, float[3] o) {
            m = Mul (s, a)
            s2 = Tanh (m)
            o = Add (s2, a)
        }>
}"""

# It ends by its condition, and carries a counter that has no gradient.
UNTIL = """g (float[3] x) => (float[3] y, float[M] counted) <bool yes = {1}, int64 zero = {0}, int64 one = {1}> {
    y, count = Loop ("", yes, x, zero) <
    body = body (int64 i, bool go, float[3] h, int64 c) => (bool on, float[3] h2, int64 c2) {
        half = Constant <value = float {0.6}> ()
        h2 = Mul (h, half)
        size = ReduceL1 <keepdims = 0> (h2)
        on = Greater (size, half)
        c2 = Add (c, one)
    }>
    range = Range (zero, count, one)
    counted = Cast <to = 1> (range)
}"""

SEQUENCES = """g (float[5, 2] x, int64 n) => (float[A, 2] y, float[2, B] z, float[C, 2] joined)
<int64 zero = {0}, int64 one = {1}, int64 last = {-1}, int64 two = {2}, float[2] w = {0.5, 2}> {
    rows = SplitToSequence <keepdims = 0> (x)
    empty = SequenceEmpty ()
    start = SequenceInsert (empty, w)
    all = Loop (n, "", start) <body = body (int64 i, bool go, seq(float[2]) s) => (bool on, seq(float[2]) s2) {
        on = Identity (go)
        row = SequenceAt (rows, i)
        before = SequenceAt (s, last)
        product = Mul (row, before)
        s2 = SequenceInsert (s, product)
    }>
    fewer = SequenceErase (all, one)
    more = SequenceInsert (fewer, w, last)
    y = ConcatFromSequence <axis = 0, new_axis = 1> (more)
    mapped = SequenceMap (all, w) <body = each (float[2] a, float[2] b) => (float[2] c) { c = Mul (a, b) }>
    z = ConcatFromSequence <axis = -1, new_axis = 1> (mapped)
    parts = SplitToSequence (x, two)
    count = SequenceLength (parts)
    place = Sub (count, one)
    tail = SequenceAt (parts, place)
    wrapped = Optional (tail)
    has = OptionalHasElement (wrapped)
    head = If (has) <then_branch = a () => (float[D, 2] t) { t = OptionalGetElement (wrapped) },
                     else_branch = b () => (float[D, 2] e) { e = Identity (x) }>
    both = SequenceConstruct (head, x, head)
    joined = ConcatFromSequence <axis = 0> (both)
}"""

# Its state is 3, 2, 1, 0, -1 and so on after each turn. The logarithm of that is first infinite in turn 3.
COUNTDOWN = """g (float[2] x, int64 n) => (float[2] y) <float one = {1}> {
    [first] start = Abs (x)
    [loop] end, sum = Loop (n, "", start, start) <
    body = body (int64 i, bool go, float[2] h, float[2] s) => (bool go, float[2] h2, float[2] s2) {
        [down] h2 = Sub (h, one)
        [log] l = Log (h2)
        [add] s2 = Add (s, l)
    }>
    [last] y = Neg (sum)
}"""

GATHERING = """g (float[2] x, int64 n) => (float[N, 2] y) {
    empty = SequenceEmpty ()
    [start] first = SequenceInsert (empty, x)
    [loop] all = Loop (n, "", first) <body = body (int64 i, bool go, seq(float[2]) s) => (bool go, seq(float[2]) s2) {
        count = Cast <to = 1> (i)
        moved = Sub (x, count)
        [root] r = Sqrt (moved)
        s2 = SequenceInsert (s, r)
    }>
    [stack] y = ConcatFromSequence <axis = 0, new_axis = 1> (all)
}"""

CASES = {
    "nested": (NESTED, 18, {"x": normal(3), "n": np.array(5)}),
    "no turn": (NESTED, 18, {"x": normal(3), "n": np.array(0)}),
    "scan": (SCAN, 18, {"h0": normal(2), "x": normal(2, 4), "z": normal(4, 2)}),
    "batched scan": (BATCHED_SCAN, 8, {"n": np.array([4, 2]), "h0": normal(2, 3), "x": normal(2, 4, 3)}),
    "until": (UNTIL, 18, {"x": np.array([3, -2, 1], np.float32)}),
    "sequences": (SEQUENCES, 18, {"x": normal(5, 2), "n": np.array(4)}),
}


def written(folder, text, opset=18):
    proto = parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}, "local" : 1]> {text}')
    (path := folder / "model.onnx").write_bytes(proto.SerializeToString())
    return path


def opened(folder, text, opset=18):
    return load(written(folder, text, opset))


def in_onnxruntime(path, feeds):
    session = onnxruntime.InferenceSession(path)
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feeds), strict=True))


WAVE = """g (float[N] x, int64 n) => (float[N] y) <float w = {1.001}> {
    y = Loop (n, "", x) <body = b (int64 i, bool go, float[N] h) => (bool go, float[N] h2) {
        s = Sin (h)
        h2 = Mul (s, w)
    }>
}"""
