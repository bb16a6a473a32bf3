"""Convolution by its definition, in float64: the oracle of every kernel."""

import numpy as np


def _pairs(g):
    """For each tap, the outputs whose input at that tap is real, and those inputs."""
    for tap in np.ndindex(g.kernel):
        outputs, inputs = [], []
        for axis in range(3):
            at = np.arange(g.out_size[axis]) * g.stride[axis] + tap[axis] * g.dilation[axis] - g.pad[axis]
            real = (at >= 0) & (at < g.size[axis])
            outputs.append(np.flatnonzero(real))
            inputs.append(at[real])
        yield tap, (..., *np.ix_(*outputs)), (..., *np.ix_(*inputs))


def _grouped(g, array):
    return array.astype(np.float64).reshape(g.batch, g.groups, -1, *array.shape[2:])


def _filters(g, w, tap):
    return w[..., *tap].astype(np.float64).reshape(g.groups, g.group_outputs, g.group_inputs)


def _window(g, x, outputs, inputs):
    window = np.zeros((g.batch, g.groups, g.group_inputs, *g.out_size))
    window[outputs] = _grouped(g, x)[inputs]
    return window


def convolve(g, x, w):
    terms = (np.einsum("goc,ngcdhw->ngodhw", _filters(g, w, tap), _window(g, x, *cells)) for tap, *cells in _pairs(g))
    return sum(terms).reshape(g.batch, g.outputs, *g.out_size)


def transpose(g, y, w):
    x = np.zeros((g.batch, g.groups, g.group_inputs, *g.size))
    for tap, outputs, inputs in _pairs(g):
        x[inputs] += np.einsum("goc,ngodhw->ngcdhw", _filters(g, w, tap), _grouped(g, y)[outputs])
    return x.reshape(g.batch, g.inputs, *g.size)


def weight_gradient(g, x, y):
    w = np.zeros((g.groups, g.group_outputs, g.group_inputs, *g.kernel))
    for tap, *cells in _pairs(g):
        w[..., *tap] = np.einsum("ngodhw,ngcdhw->goc", _grouped(g, y), _window(g, x, *cells))
    return w.reshape(g.outputs, g.group_inputs, *g.kernel)
