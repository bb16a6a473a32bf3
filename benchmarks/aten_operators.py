"""ATen's operators, a few to a case, held against PyTorch as `architectures.py` holds whole networks."""

from functools import partial

import torch
from architectures import main
from torch import nn
from torch.nn import functional as F

INF = float("inf")


class Case(nn.Module):
    def __init__(self, function, layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x, y):
        return self.function(x, y, *self.layers)


def case(function, *layers, shape=(2, 4, 6, 5)):
    return lambda: (Case(function, [each() for each in layers]), (torch.randn(shape), torch.randn(shape)))


def whole(x):
    return (x * 4).long()


def order(x, count=3):
    return x.argsort(-1)[..., :count]


def written_through_views(x, y):
    a = x * 1
    early, turned = a[:, 1:3], a.transpose(1, 2)
    a[:, :2] += y[:, 2:]
    turned[:, ::2].mul_(2)
    a.view(2, -1)[:, 3:9] = 5
    a.narrow(1, 2, 2).sub_(1)
    a[0].neg_()
    a.diagonal(1, 2, 3).zero_()
    a[:, :1].expand(2, 3, 6, 5)[:, 1, 0].fill_(3)
    return a, early * 1, turned * 1


def copied_or_shared(x, y):
    a = x * 1
    a.transpose(1, 2).reshape(2, -1).add_(1)
    a.transpose(0, 1).flatten(2).add_(2)
    a[..., 1:].flatten(0, 2).add_(4)
    a[..., 1:].flatten(2).add_(8)
    a.contiguous().add_(16)
    a.transpose(2, 3).contiguous().add_(32)
    F.dropout(a, 0.5, False).add_(64)
    a.clone().add_(128)
    b = a.permute(0, 2, 3, 1) * 2
    b.flatten(1).add_(1)
    b.permute(0, 3, 1, 2).flatten(1).add_(2)
    c = whole(y).int()
    c[0].copy_(y[1, :1] * 3)
    d = y * 1
    d.unsqueeze_(0).mul_(3)
    return a, b, c, d


def put(x, y):
    a, b, c, d = x * 1, x * 1, x * 1, x * 1
    a[y > 0] = 2
    b[:, torch.tensor([2, 0])] = y[:, :2]
    c[torch.tensor([0, 1]), :, torch.tensor([3, -1])] = y[:, :, 0]
    d.index_put_((torch.tensor([1, 1]),), y, accumulate=True)
    return a, b, c, d


def without_gradients(x, y):
    with torch.no_grad():
        scale = x.exp()
    return x * scale + y.detach() * y


def recurrent(x, y, lstm, gru, rnn, lstm_cell, gru_cell, rnn_cell):
    return lstm(x), gru(x), rnn(x), lstm_cell(x[0], (y[0], y[1])), gru_cell(x[0], y[0]), rnn_cell(x[0], y[0])


def each_layer(x, y, *layers):
    return [layer(x) for layer in layers]


def attention(x, y):
    attend, mask = F.scaled_dot_product_attention, torch.arange(36).reshape(6, 6) % 4 * torch.arange(6)[:, None] > 1
    return (
        attend(x, y, y, mask),
        attend(x, y[:, :, :4], y[:, :, 2:], is_causal=True, scale=0.3),
        attend(x, y[:, :2], y[:, 2:], enable_gqa=True),
        attend(x, y, x, y[0, 0, :, :1] * y[0, 1, :, 0]),
    )


def interpolated(x, y):
    mode = {3: "linear", 4: "bilinear", 5: "trilinear"}[x.ndim]
    ways = {"size": 7}, {"size": 1}, {"scale_factor": 2}, {"scale_factor": 1.7}, {"scale_factor": 0.7}
    kinds = {"mode": "nearest"}, {"mode": "nearest-exact"}, {"mode": mode}, {"mode": mode, "align_corners": True}
    return [F.interpolate(x, **way, **kind) for way in ways for kind in kinds]


def pooled(x, y):
    top, mean, even_top, even_mean = (
        getattr(F, f"{kind}_pool{x.ndim - 2}d") for kind in ("max", "avg", "adaptive_max", "adaptive_avg")
    )
    return (
        *(
            top(x, 2),
            top(x, 3, 2, 1, ceil_mode=True),
            top(x, 2, 1, 0, 2),
            top(x, 2, 2, 1, ceil_mode=True),
            top(x[0], 2),
        ),
        *(top(x, 2, return_indices=True), mean(x, 2), mean(x, 3, 2, 1, True), mean(x, 3, 2, 1, True, False)),
        *(even_mean(x, 1), even_mean(x, 3), even_top(x, 1), even_top(x, 3, return_indices=True)),
    )


def all_of(text):
    functions = [getattr(F, name, None) or getattr(torch, name) for name in text.split()]
    return lambda x, y: [function(x) for function in functions]


# fmt: off
CASES = {
    "activations": case(all_of(
        "relu relu6 hardtanh leaky_relu elu selu celu gelu silu mish hardswish hardsigmoid logsigmoid softplus "
        "hardshrink softshrink sigmoid tanh erf")),
    "activation-settings": case(lambda x, y, prelu: (
        F.softplus(x, 2, 1), F.gelu(x, approximate="tanh"), F.glu(x, 1), F.threshold(x, 0.1, 2), F.elu(x, 0.3),
        prelu(x), x.softmax(1), x.log_softmax(-2)), partial(nn.PReLU, 4)),
    "unary": case(all_of("neg abs sign floor ceil round trunc frac sin cos atan sinh cosh exp expm1 exp2 square")),
    "of-positives": case(lambda x, y: all_of("log log2 log10 log1p sqrt rsqrt reciprocal")(x * x + 0.01, y)),
    "binary": case(lambda x, y: (
        x.add(y, alpha=2), 2 - x, x / (y.abs() + 1), x**2, 2**x, x.abs() ** y, x % -0.7, x.fmod(0.7), x.maximum(y),
        torch.min(x, y), x.clamp(-1, 0.5), x.clamp(min=y), x.clamp_max(0), x.lerp(y, 0.3), x.addcmul(x, y, value=2),
        torch.where(x > y, x, 1), x.masked_fill(y > 0, -3), x.div(0.3, rounding_mode="trunc"), x.detach() // 0.3)),
    "promotion": case(lambda x, y: (
        whole(x) // 3, whole(x) % -3, whole(x).div(3, rounding_mode="trunc"), whole(x) / 2 + x, whole(x).int() + 1,
        whole(x).int() * torch.tensor(2), x * torch.tensor(2, dtype=torch.float64), (x > 0) + 1, (x > 0) * y,
        (x > 0) & (y > 0), ~(x > 0) | (x != y), (x > 0) ^ (y <= 0), whole(x) & 3, whole(x) >= 0.5, (x > 0).sum(),
        whole(x).int().cumsum(1), x.to(torch.int32), whole(x) ** 2, (x > 0) + (y > 0))),
    "not-finite": case(lambda x, y: (
        (z := x.masked_fill(y > 0, -INF)).isinf(), z.isfinite(), (z - z).isnan(), z.nan_to_num(neginf=-9))),
    "reductions": case(lambda x, y: (
        x.sum(), x.sum((1, -1), True), x.mean(2), x.prod(1), x.amax((0, 2)), x.amin(), x.max(), *x.max(1),
        *x.min(-1, True), x.argmax(), x.argmin(2), (x > 1).any(1), (x > -1).all(-1), x.logsumexp(1), x.cumsum(2))),
    "moments": case(lambda x, y: (
        x.var(), x.var(1, False), x.std((2, 3), keepdim=True), *torch.var_mean(x, 2, correction=2), x.norm(),
        *(torch.linalg.vector_norm(x, p, 1) for p in (1, 3, INF)), F.normalize(x), F.cosine_similarity(x, y))),
    "sorting": case(lambda x, y: (*x.topk(2), *x.topk(3, 1, False), *x.sort(2, True), x.argsort())),
    "shapes": case(lambda x, y: (
        x.flatten(1, 2), x.unflatten(2, (-1, 2)), x[:1].squeeze(0), x[..., None], x.movedim(1, -1), x.mT,
        x[:, :1].expand_as(y), x.narrow(2, -4, 2), x[:, -1, 1::2], *x.split(4, 2), *x.split([1, 3], 1), *x.chunk(2, 3),
        *x.tensor_split(4, 2), x.unfold(2, 3, 2), x.diagonal(-1, 2, 3), (x * 1).as_strided((3, 4), (7, 2)))),
    "movement": case(lambda x, y: (
        torch.cat([x, whole(y)], -1), torch.stack([x, y], -2), x.repeat(2, 1, 2, 1, 1), x.roll((1, -7), (1, 2)),
        x.roll(3), x.flip(1, 3), x.triu(1), x.tril(), x.repeat_interleave(2, 1), F.pixel_shuffle(x, 2),
        F.pixel_unshuffle(x[..., :4], 2), *torch.meshgrid(x[0, 0, 0], y[0, 0, :, 0], indexing="xy"), x.diff(dim=2),
        F.unfold(x, 2, 2, 1, 2), F.channel_shuffle(x, 2))),
    "padding": case(lambda x, y: (
        F.pad(x, (1, 2, -1, 0, 0, 1), value=3),
        *(F.pad(x, (1, 2, 3, 0), m) for m in ("reflect", "replicate", "circular")))),
    "indexing": case(lambda x, y: (
        x[:, torch.tensor([3, -1])], x[:, torch.tensor([[0], [2]]), torch.tensor([1, 5, 3])],
        x[:, torch.tensor([1, 2]), :, torch.tensor([0, -2])], x.gather(3, order(y)), x.scatter(3, order(y, 5), y),
        x.scatter(3, order(y), 2.0), x.scatter_add(3, order(y), y[..., :3]), x.index_select(2, torch.tensor([4, 4])),
        x.index_add(1, torch.tensor([1, 1]), y[:, :2]), x.slice_scatter(y[:, :, :3], 2, 0, 6, 2),
        x.slice_scatter(y[:, :2], 1, 1, -1), x.select_scatter(y[:, 0], 1, -1), F.one_hot(order(y), 5))),
    "masks": case(lambda x, y: (x[y > 0], x.masked_select(y[0] > 0), (y > 1).nonzero(), x.masked_scatter(y > 0, y))),
    "put": case(put),
    "creation": case(lambda x, y: (
        x + torch.arange(5), torch.arange(2, 11, 3), torch.arange(0, 1, 0.15), torch.linspace(-1, 2, 7),
        torch.full((2,), 3), torch.ones(2, 1), x.new_zeros(x.shape[1:]), torch.full_like(whole(x), 2),
        x.new_ones(2, dtype=torch.bool), torch.eye(3, 4))),
    "views-written": case(written_through_views),
    "views-shared": case(copied_or_shared),
    "no-gradients": case(without_gradients),
    "products": case(lambda x, y: (
        x @ y.mT, x @ y[0, 0, 0], x[0].bmm(y[0].mT), x[0, 0, :, :1].addmm(x[0, 0], y[0, 0].T, beta=2, alpha=3),
        x[0, :, :1, :1].baddbmm(x[0], y[0].mT, beta=0.5), torch.einsum("bchw,bdhw->bcd", x, y),
        torch.einsum("...ij,...kj->...ik", x, y), x[0, 0, 0].outer(y[0, 0, 1]), F.linear(x, y[0, 0], y[1, 0, :, 0]))),
    "convolutions": case(
        each_layer, partial(nn.Conv2d, 4, 6, (2, 3), padding="same", dilation=(1, 2), groups=2),
        partial(nn.Conv2d, 4, 2, 3, 2, 1, padding_mode="reflect"), partial(nn.ConvTranspose2d, 4, 6, 3, 2, 1, 1, 2),
        partial(nn.Conv3d, 2, 3, 2), partial(nn.ConvTranspose3d, 2, 3, 2, 2)),
    "norms": case(
        each_layer, partial(nn.BatchNorm2d, 4), partial(nn.BatchNorm2d, 4, track_running_stats=False),
        partial(nn.InstanceNorm2d, 4, affine=True), partial(nn.InstanceNorm2d, 4, track_running_stats=True),
        partial(nn.GroupNorm, 2, 4), partial(nn.GroupNorm, 1, 4, affine=False), partial(nn.LayerNorm, (6, 5)),
        partial(nn.LayerNorm, 5, elementwise_affine=False), partial(nn.RMSNorm, 5, 1e-6)),
    "embedding": case(lambda x, y, table: table(order(y)), partial(nn.Embedding, 5, 3, padding_idx=2)),
    "attention": case(attention),
    "encoder": case(each_layer, partial(nn.TransformerEncoderLayer, 4, 2, 8), shape=(3, 2, 4)),
    "recurrent": case(
        recurrent, partial(nn.LSTM, 4, 3, 2, batch_first=True, bidirectional=True), partial(nn.GRU, 4, 3, bias=False),
        partial(nn.RNN, 4, 3), partial(nn.LSTMCell, 4, 4), partial(nn.GRUCell, 4, 4), partial(nn.RNNCell, 4, 4),
        shape=(2, 3, 4)),
    **{f"pooling-{n}d": case(pooled, shape=(2, 2, 6, 5, 4)[: n + 2]) for n in (1, 2, 3)},
    **{f"interpolation-{n}d": case(interpolated, shape=(1, 2, 10, 5, 3)[: n + 2]) for n in (1, 2, 3)},
    "sampling": case(lambda x, y: (
        F.interpolate(x, (9, 4), mode="bicubic"), F.interpolate(x, (4, 3), mode="bilinear", antialias=True),
        F.interpolate(x, (4, 3), mode="bicubic", antialias=True), F.grid_sample(x, y[..., :2], align_corners=False),
        F.grid_sample(x, F.affine_grid(y[:, 0, :2, :3], x.shape, True), "bilinear", "border", True))),
}
# fmt: on

if __name__ == "__main__":
    main(CASES, __doc__)
