"""Writes networks and single operators with TensorFlow's converter, for compare.py. Run it with TensorFlow."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

FOLDER = Path(sys.argv[1])
RANDOM = np.random.default_rng(0)
SETS = tf.lite.OpsSet
INTEGERS = {
    "int8": (SETS.TFLITE_BUILTINS_INT8, tf.int8),
    "uint8": (SETS.TFLITE_BUILTINS_INT8, tf.uint8),
    "int16": (SETS.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8, tf.int16),
}


def normal(*shape):
    return np.float32(RANDOM.standard_normal(shape))


def write(name, converter, form="float", shape=()):
    if form != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if form == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if form in INTEGERS:
        converter.representative_dataset = lambda: ([normal(1, *shape)] for _ in range(16))
        converter.target_spec.supported_ops = [INTEGERS[form][0]]
        converter.inference_input_type = converter.inference_output_type = INTEGERS[form][1]
    (FOLDER / f"{name}_{form}.tflite").write_bytes(converter.convert())


def classifier(x):
    x = layers.ReLU(6)(layers.BatchNormalization()(layers.Conv2D(16, 3, 2, "same")(x)))
    y = layers.DepthwiseConv2D(3, 1, "same", 2, activation="relu")(x)
    x = layers.Add()([x, layers.Conv2D(16, 1)(y)])
    x = layers.Conv2D(32, 3, 2, activation="tanh")(layers.ZeroPadding2D(((0, 1), (0, 1)))(x))
    x = layers.Concatenate()([layers.AveragePooling2D(2, padding="same")(x), layers.MaxPooling2D(3, 2, "same")(x)])
    return layers.Dense(10)(layers.Dense(32, "relu")(layers.GlobalAveragePooling2D()(x)))


def unet(x):
    skip = layers.Conv2D(8, 3, padding="same", activation="relu")(x)
    x = layers.Conv2D(16, 3, padding="same", dilation_rate=2, groups=2)(layers.MaxPooling2D()(skip))
    ups = [layers.Conv2DTranspose(8, size, 2, "same", activation="relu")(x) for size in (1, 2, 3, 4)]
    x = layers.Concatenate()([skip, *ups, layers.UpSampling2D()(x), layers.UpSampling2D(interpolation="bilinear")(x)])
    return layers.Conv2DTranspose(3, 3, 2)(x)


def network(build, shape, forms):
    x = keras.Input(shape)
    model = keras.Model(x, build(x))
    model.set_weights([each + 0.1 * abs(normal(*each.shape)) * (each.ndim == 1) for each in model.get_weights()])
    model.save(FOLDER / f"{build.__name__}.keras")
    for form in forms:
        write(build.__name__, tf.lite.TFLiteConverter.from_keras_model(model), form, shape)


def function(build, *shapes):
    traced = tf.function(build, autograph=False).get_concrete_function(*map(tf.TensorSpec, shapes))
    write(build.__name__, tf.lite.TFLiteConverter.from_concrete_functions([traced]))


def arithmetic(x, y):
    whole, others = tf.cast(x * 9, tf.int32), tf.cast(abs(y) * 3, tf.int32) + 1
    unary = tf.abs, tf.math.ceil, tf.cos, tf.nn.elu, tf.exp, tf.floor, tf.nn.log_softmax, tf.round, tf.sign, tf.sin
    binary = tf.divide, tf.maximum, tf.minimum, tf.math.floordiv, tf.math.floormod, tf.greater_equal, tf.not_equal
    return [
        *(
            each(x)
            for each in (*unary, tf.nn.gelu, keras.ops.hard_swish, tf.nn.leaky_relu, tf.nn.local_response_normalization)
        ),
        *(each(x, y) for each in binary),
        *(each(x, [1, -1]) for each in (tf.reduce_min, tf.reduce_prod, tf.reduce_sum, tf.reduce_mean)),
        *(each(x > 1, 2) for each in (tf.reduce_any, tf.reduce_all)),
        whole // -others,
        whole % -others,
        abs(x) ** y,
        tf.argmin(x, 1, tf.int32),
        tf.math.l2_normalize(x, -1),
        tf.cumsum(x, 2, exclusive=True, reverse=True),
        tf.add_n([x, x * x, -x]),
        tf.matmul(x, x, adjoint_a=True),
        tf.raw_ops.Select(condition=x[:, 0, 0, 0] > 0, x=x, y=-x),
        *tf.math.top_k(x, 2),
    ]


def indexing(x):
    order, count = tf.argmax(x, -1, tf.int32), tf.shape(x)[0]
    return [
        x[..., ::-2],
        x[:, None, -1, ..., None, 1:],
        x[-1, 1::2, tf.newaxis],
        x[: count - 3 : -1, -3:-1],
        tf.gather(x, order, axis=1, batch_dims=1),
        tf.gather_nd(x, order[0, :, :1]),
        tf.one_hot(order - 1, 3, axis=1),
        tf.scatter_nd(order[0, 0, :, None], x[0, 0], [5, 4]),
        tf.tile(x, [1, 2, 1, 3]),
        tf.fill([count, 2], x[0, 0, 0, 0]),
        tf.range(count + 3),
        tf.where(x > 1),
        tf.zeros_like(x),
        tf.reverse(x, [1, 2]),
        tf.pad(x, [[0, 0], [2, 0], [1, 3], [0, 0]], "SYMMETRIC"),
        tf.nn.space_to_depth(x, 2),
        tf.batch_to_space(tf.space_to_batch(x, [2, 3], [[1, 1], [0, 1]]) * 2, [2, 3], [[0, 1], [2, 0]]),
        *tf.split(x, [1, -1, 2], 2),
        *(
            tf.compat.v1.image.resize(x, size, method, corners)
            for size in ((12, 32), (14, 82), (4, 3), (1, 1))
            for method, corners in ((0, False), (0, True), (1, False), (1, True))
        ),
        *(tf.image.resize(x, size, "nearest") for size in ((12, 32), (9, 44), (3, 4))),
    ]


def control_flow(x):
    first, second = normal(4, 4), normal(4, 4)

    def turn(count, y):
        return count + 1, tf.cond(tf.reduce_sum(y) > 0, lambda: tf.tanh(y @ first), lambda: y @ second + 1)

    never = tf.while_loop(lambda y: tf.reduce_sum(y * first[0]) > 1e3, lambda y: [y / 2], [x])
    return tf.while_loop(lambda count, _: count < 5, turn, (0, x))[1], never[0]


FOLDER.mkdir(parents=True, exist_ok=True)
keras.utils.set_random_seed(0)
network(classifier, (32, 32, 3), ("float", "float16", "dynamic", *INTEGERS))
network(unet, (12, 16, 3), ("float", "int8"))
function(arithmetic, (2, 3, 4, 5), (4, 5))
function(indexing, (None, 6, 8, 4))
function(control_flow, (2, 4))
