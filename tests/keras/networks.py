"""The networks of `make test-keras`: layers side by side, ways of joining them, and published architectures."""

import os

import numpy as np
import tensorflow as tf

IS_LEGACY = bool(os.environ.get("TF_USE_LEGACY_KERAS"))
keras = tf.keras
L = keras.layers
NETWORKS = {}


def network(build):
    NETWORKS[build.__name__] = build
    return build


def side_by_side(shape, *layers):
    x = keras.Input(shape, name="x")
    return keras.Model(x, tf.nest.flatten([layer(x) for layer in layers]))


def since_3(make):
    return [] if IS_LEGACY else make()


@network
def activations():
    names = "elu exponential gelu hard_sigmoid linear mish relu selu sigmoid softmax softplus softsign swish tanh"
    newer = "celu glu hard_shrink hard_silu hard_tanh leaky_relu log_sigmoid log_softmax relu6 soft_shrink squareplus"
    return side_by_side(
        (5, 6),
        *map(L.Activation, names.split() + since_3(lambda: [*newer.split(), "tanh_shrink"])),
        *(L.ReLU(), L.ReLU(0.7), L.ReLU(None, 0.1), L.ReLU(None, 0, 0.3), L.ReLU(1.2, 0.2, 0.4), L.ReLU(0.0)),
        *(L.LeakyReLU(0.15), L.ELU(0.6), L.Softmax(1), L.Softmax([1, 2]), L.PReLU(), L.PReLU(shared_axes=[1])),
        L.Dense(3, activation=L.LeakyReLU(0.05)),
    )


def spatial(n):
    def layer(kind, *args, **kwargs):
        return getattr(L, kind.replace("#", f"{n}D"))(*args, **kwargs)

    pads = ("valid", "same")
    windows = (3, 1), (2, 2), (3, 2), (4, 3), (1, 2), (2, 3)
    return [
        *(layer("Conv#", 4, k, s, padding=p) for k, s in windows for p in pads),
        *(layer("Conv#Transpose", 3, k, s, padding=p) for k, s in windows for p in pads),
        *(layer(f"{op}Pooling#", k, s, padding=p) for op in ("Max", "Average") for k, s in windows for p in pads),
        *(layer("Conv#Transpose", 2, k, 2, padding=p, output_padding=1) for k in (3, 4) for p in pads),
        *(layer(f"Global{op}Pooling#", keepdims=k) for op in ("Max", "Average") for k in (False, True)),
        layer("Conv#", 6, 3, padding="same", groups=2, use_bias=False, activation="tanh"),
    ]


@network
def layers_1d():
    more = L.Conv1D(3, 3, padding="causal", dilation_rate=2), L.DepthwiseConv1D(3, depth_multiplier=2)
    edges = L.UpSampling1D(3), L.ZeroPadding1D((1, 2)), L.Cropping1D((2, 0)), L.SeparableConv1D(5, 2, 2, "same")
    return side_by_side((11, 4), *spatial(1), *more, *edges)


@network
def layers_2d():
    return side_by_side(
        (9, 8, 4),
        *spatial(2),
        L.Conv2D(3, (3, 2), dilation_rate=(2, 3), padding="same"),
        L.Conv2DTranspose(3, 3, dilation_rate=2, padding="same"),
        L.DepthwiseConv2D(3, 2, "same", depth_multiplier=3),
        L.SeparableConv2D(5, (2, 3), padding="same", depth_multiplier=2, dilation_rate=2),
        *(L.UpSampling2D((2, 3), interpolation=each) for each in ("nearest", "bilinear")),
        *(L.Resizing(5, 13, interpolation=each) for each in ("nearest", "bilinear")),
        *(L.ZeroPadding2D(((0, 1), (2, 3))), L.Cropping2D(((1, 0), (2, 1))), L.SpatialDropout2D(0.5), L.RandomFlip()),
    )


@network
def layers_3d():
    edges = L.UpSampling3D((1, 2, 3)), L.ZeroPadding3D((1, 0, 2)), L.Cropping3D(((0, 1), (1, 1), (2, 0)))
    return side_by_side((5, 6, 7, 4), *spatial(3), *edges)


@network
def channels_first():
    first = {"data_format": "channels_first"}
    return side_by_side(
        (4, 9, 8),
        *(L.Flatten(**first), L.ZeroPadding2D(((0, 1), (2, 3)), **first), L.Cropping2D(((1, 0), (2, 1)), **first)),
        *(L.UpSampling2D((2, 3), **first), L.GlobalAveragePooling2D(**first), L.BatchNormalization(axis=1)),
        *since_3(lambda: [L.Conv2D(3, 3, 2, "same", **first), L.MaxPooling2D(**first), L.DepthwiseConv2D(3, **first)]),
        *since_3(lambda: [L.Conv2DTranspose(3, 3, 2, "same", **first)]),
    )


@network
def normalizations():
    adapted = L.Normalization()
    adapted.adapt(np.random.default_rng(0).normal(2, 3, (8, 3, 5, 6)).astype("f"))
    return side_by_side(
        (3, 5, 6),
        *(L.BatchNormalization(axis, center=axis != 2, scale=axis != 1) for axis in (-1, 1, 2)),
        *(L.LayerNormalization(axis) for axis in (-1, 1, [2, 3], [1, 3])),
        *(L.LayerNormalization(scale=False), L.LayerNormalization(center=False), L.UnitNormalization([1, 2])),
        *(L.GroupNormalization(groups) for groups in (1, 2, -1)),
        *(L.GroupNormalization(3, scale=False), L.GroupNormalization(3, scale=False, center=False)),
        *(adapted, L.Normalization(1, [1, 2, 3], [4, 5, 6], invert=True), L.Normalization(None, 1.0, 2.0)),
        *(L.Rescaling(0.5, -1), L.Rescaling([1.0, 2, 3, 4, 5, 6])),
        *since_3(lambda: [L.RMSNormalization(), L.LayerNormalization(rms_scaling=True)]),
    )


@network
def shapes_and_merges():
    x, y, z = keras.Input((4, 6), name="x"), keras.Input((4, 6), name="y"), keras.Input((6,), name="z")
    tokens = keras.Input((4,), dtype="int32", name="tokens")
    outputs = [
        *(kind()([x, y, z]) for kind in (L.Add, L.Multiply, L.Average, L.Maximum, L.Minimum)),
        *(L.Subtract()([x, y]), L.Concatenate(1)([x, y]), L.Dot(2)([x, y]), L.Dot((2, 1), normalize=True)([x, z])),
        *(L.Dot(1)([z, z]), L.Flatten()(x), L.Reshape((-1, 2, 3))(x), L.Permute((2, 1))(x), L.RepeatVector(3)(z)),
        *(L.Embedding(7, 3)(tokens), L.EinsumDense("abc,cde->abde", (4, 2, 3), "relu", "de")(x)),
        *(L.EinsumDense("...x,xy->...y", 3, bias_axes="y")(x), L.GaussianNoise(0.5)(x), L.Dropout(0.5)(x)),
    ]
    return keras.Model([x, y, z, tokens], outputs)


@network
def recurrent():
    every = {"return_sequences": True, "return_state": True}

    def continued(x):
        _, *states = L.LSTM(3, return_state=True)(x)
        both = L.Bidirectional(L.GRU(3))(x, initial_state=states)
        return [L.LSTM(3, use_bias=False)(x, initial_state=states), both]

    return side_by_side(
        (None, 4),
        *(kind(3, go_backwards=back, **every) for kind in (L.SimpleRNN, L.GRU, L.LSTM) for back in (False, True)),
        *(L.GRU(3, reset_after=False), L.GRU(3, use_bias=False), L.SimpleRNN(3, activation=None)),
        *(L.LSTM(3, activation="relu", recurrent_activation="hard_sigmoid"), L.RNN(L.LSTMCell(3)), continued),
        *(L.Bidirectional(L.LSTM(3, **every), mode) for mode in ("concat", "sum", "ave", "mul", None)),
        L.Bidirectional(L.GRU(3, go_backwards=True, **every), backward_layer=L.LSTM(3, **every)),
    )


@network
def stateful():
    return keras.Sequential([keras.Input((5, 4), 2, name="x"), L.LSTM(3, stateful=True, dropout=0.5)])


@network
def convolutional_recurrent():
    return side_by_side(
        (3, 6, 5, 2),
        L.ConvLSTM2D(3, 3, padding="same", return_sequences=True, return_state=True),
        L.ConvLSTM2D(2, (2, 3), 2, go_backwards=True, return_sequences=True, use_bias=False),
        L.Bidirectional(L.ConvLSTM2D(2, 2, return_sequences=True)),
        L.TimeDistributed(L.Conv2D(3, 2, activation="relu")),
        L.TimeDistributed(L.Flatten()),
        L.TimeDistributed(keras.Sequential([keras.Input((6, 5, 2)), L.Conv2D(3, 2), L.BatchNormalization()])),
    )


@network
def attention():
    x, y, grid = keras.Input((5, 6), name="x"), keras.Input((4, 6), name="y"), keras.Input((2, 3, 6), name="grid")
    mask, heads = keras.Input((5, 4), dtype="bool", name="mask"), L.MultiHeadAttention
    outputs = [
        *(heads(2, 3)(x, x, use_causal_mask=True), heads(2, 3, 4, use_bias=False)(x, y, L.Dense(2)(y))),
        *(heads(2, 3)(x, y, attention_mask=mask), heads(2, 3, dropout=0.1)(x, y, attention_mask=mask)),
        *(heads(3, 2, output_shape=(2, 4))(x, y, return_attention_scores=True), heads(2, 3)(grid, grid)),
        *(L.Attention(use_scale=True)([x, y]), L.Attention(True, "concat")([x, y, y]), L.AdditiveAttention()([x, y])),
        L.Attention()([x, x], use_causal_mask=True, return_attention_scores=True),
        *since_3(lambda: [heads(2, 3, use_gate=True, sliding_window=2)(x, x), L.GroupQueryAttention(3, 4, 2)(x, y)]),
    ]
    return keras.Model([x, y, grid, mask], tf.nest.flatten(outputs))


@network
def operations():
    def apply(x):
        common = [
            x * 2 - 1,
            1 / (x * x + 1),
            -x + x,
            x[:, 1],
            x[..., ::-2],
            x[:, None, 1:-1],
            x * np.arange(6, dtype="f"),
        ]
        if IS_LEGACY:
            o = tf
            own = [o.concat([x, x], 1), o.reduce_mean(x, axis=[1], keepdims=True), o.nn.gelu(x), o.nn.relu6(x)]
            own += [o.clip_by_value(x, -0.5, 0.5), o.transpose(x, [0, 2, 1]), o.split(x, [1, 5], axis=2)]
        else:
            o = keras.ops
            own = [o.concatenate([x, x], 1), o.mean(x, 1, keepdims=True), o.gelu(x), o.relu6(x), o.max(x, (1, 2))]
            own += [o.clip(x, -0.5, 0.5), o.matmul(x, o.transpose(x, [0, 2, 1])), o.where(x > 0, x, 0.5)]
            own += [o.split(x, [1, 4], 2), o.softmax(x, 1), o.hard_silu(x), o.leaky_relu(x)]
        more = [o.stack([x, x], axis=-1), o.reshape(x, (-1, 24)), o.squeeze(o.expand_dims(x, 1), 1), o.sqrt(o.abs(x))]
        return [*common, *own, *more, o.pad(x, [[0, 0], [1, 2], [0, 1]]), o.split(x, 2, axis=1), o.square(o.tanh(x))]

    return side_by_side((4, 6), apply)


@network
def nested():
    def block(name, *layers):
        x = y = keras.Input((6,))
        for layer in layers:
            y = layer(y)
        return keras.Model(x, y, name=name)

    frozen = block("frozen", L.BatchNormalization(), L.Dense(6), L.BatchNormalization())
    frozen.trainable = False
    partly = block("partly", L.Dense(6, trainable=False), L.BatchNormalization(), frozen, L.Dense(6))
    a, b = keras.Input((6,), name="a"), keras.Input((6,), name="b")
    pair = keras.Model([a, b], [L.Dense(6)(a), L.Add()([a, b])], name="pair")
    x, twice = keras.Input((6,), name="x"), L.Dense(6, activation="tanh")
    first, second = pair([partly(x), twice(partly(twice(x)))])
    return keras.Model(x, [keras.Sequential([L.Dense(3), L.BatchNormalization()])(first), *pair([second, x])])


@network
def shared_between_models():
    shared, x = L.Dense(6, name="shared"), keras.Input((6,), name="x")
    one, other = (keras.Sequential([keras.Input((6,)), L.Dense(6), shared], name=name) for name in ("one", "other"))
    return keras.Model(x, other(one(x)))


@network
def mixed_precision():
    half = {"dtype": "mixed_float16"}
    layers = L.Conv2D(4, 3, **half), L.BatchNormalization(**half), L.ReLU(**half), L.Flatten(**half), L.Dense(3)
    return keras.Sequential([keras.Input((6, 6, 2), name="x"), *layers])


def application(name, size):
    """Without the softmax, which could hide an error by saturating."""
    options = {"weights": None, "input_shape": (size, size, 3), "classes": 10, "classifier_activation": None}
    return lambda: getattr(keras.applications, name)(**options)


APPLICATIONS = {"MobileNetV2": 32, "MobileNetV3Small": 32, "EfficientNetB0": 32, "ResNet50": 32, "Xception": 71}
NETWORKS |= {name: application(name, size) for name, size in APPLICATIONS.items()}
