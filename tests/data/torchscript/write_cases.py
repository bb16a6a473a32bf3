"""Writes the files beside it, and PyTorch's answers for them. It needs torch==2.13.0."""

import io
import zipfile
from enum import Enum
from pathlib import Path
from typing import NamedTuple, Optional

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

FOLDER = Path(__file__).parent


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)


class Branches(Layers):
    def forward(self, x):
        y, sizes = self.a(x), [1, 2]
        if x.sum() > 0:
            y[:, :2] *= 2.0
            sizes[0] = 3
        elif x.size(0) > 2:
            return self.b(y) - 1
        if x.size(1) != 4:
            raise ValueError("four features, please")
        return y * sizes[0] + sizes[1]


class Loops(Layers):
    def forward(self, x):
        h, outs, count = torch.zeros(4), [], 0
        best: Optional[Tensor] = None  # noqa: UP045
        for t in range(x.size(0) - 1, -1, -1):
            if x[t, 0] > 1.5:
                continue
            h = torch.tanh(self.a(x[t]) + self.b(h))
            outs.append(h)
            best = h if best is None else torch.maximum(best, h)
            count += 1
            if count == 4:
                break
        assert best is not None
        return torch.stack(outs), outs[-1] * len(outs), best / count


class Writes(Layers):
    def forward(self, x):
        table = torch.zeros_like(x)
        for row in range(x.size(0)):
            table[row] = self.a(x[row]) + table[row - 1]
        while table.abs().max() > 0.25:
            table.mul_(0.5)
        return table


class Pieces(Layers):
    def forward(self, x):
        steps = [self.a(row) * place for place, row in enumerate(x.unbind(0))]
        first, second = x[:2].unbind(0)
        later = torch.jit.fork(self.b, torch.cat([each.sum(0, keepdim=True) for each in x.split(2)]))
        counts: list[int] = torch.tensor([2, 3]).tolist()
        same = float(torch.equal(x, x.contiguous())) + float(torch.equal(x, x[:2]))
        return torch.stack(steps, 1) * counts[1], (first - second) * same, torch.jit.wait(later)[:, :1].squeeze()


class Encoder(nn.Module):
    """Traced without gradients, its layer is one fused operator."""

    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True)

    def forward(self, x):
        return self.layer(x, src_key_padding_mask=x[..., 0] > 1) * x


class Mode(Enum):
    SUM = "sum"
    MEAN = "mean"


class Pair(NamedTuple):
    low: Tensor
    high: Tensor


class Python(Layers):
    def __init__(self):
        super().__init__()
        self.mode, self.gains, self.words = Mode.MEAN, {"größe": 2.0, "b": 3.0}, "a,b,c"
        self.parts = nn.ModuleDict({"in": nn.Linear(4, 4), "lambda": nn.Tanh()})
        self.b.weight = self.a.weight
        self.offset = torch.arange(4.0)

    def forward(self, x, mask: Optional[Tensor] = None, gain: float = 0.5):  # noqa: UP045
        for part in self.parts.values():
            x = part(x)
        with torch.no_grad():
            fixed = self.b(x)
        order = sorted([3, 1, 2])
        order.reverse()
        pair = Pair(self.a(x) * self.gains["größe"] + self.offset, self.b(x) * fixed * gain)
        if mask is not None:
            pair = Pair(pair.low.masked_fill(mask, 0.0), pair.high)
        total = pair.low.mean(-1) if self.mode == Mode.MEAN else pair.low.sum(-1)
        return {"total": total * order[0] / len(self.words.split(",")), "high": pair.high + (-7 // 2) + (-7 % 3)}


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = nn.Embedding(7, 3), nn.LSTM(3, 4, batch_first=True)

    def forward(self, tokens, state: tuple[Tensor, Tensor]):
        return self.lstm(self.embed(tokens), state)[0]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(2, 3, 3, 2, 1), nn.BatchNorm2d(3), nn.ReLU(inplace=True))
        self.head = nn.Conv2d(3, 2, 1)

    def forward(self, image):
        y = F.interpolate(self.head(self.down(image)), image.shape[2:], mode="bilinear")
        return y.view(y.size(0), y.size(1) * y.size(2), -1)[:, : image.size(2) // 2 + 1] * 0.5


def write(name, module, *runs, form="scripted"):
    """The first run is the example of a trace. Each has the graph's inputs by name."""

    def arguments(run):
        return {**run} if "state_0" not in run else {"tokens": run["tokens"], "state": (run["state_0"], run["state_1"])}

    module.eval()
    with torch.no_grad():
        made = torch.jit.trace(module, (*runs[0].values(),)) if form == "traced" else torch.jit.script(module)
    torch.jit.save(torch.jit.freeze(made) if form == "frozen" else made, saved := io.BytesIO())
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(FOLDER / f"{name}.pt", "w") as new:
        for entry in old.infolist():
            if not entry.filename.endswith(".debug_pkl"):  # These hold the paths of the sources.
                new.writestr(entry, old.read(entry))
    arrays = {}
    for number, run in enumerate(runs):
        floats = {key: each.requires_grad_() for key, each in run.items() if each.is_floating_point() and each.ndim}
        result = module(**{k: v.item() if k == "gain" else v for k, v in arguments(run).items()})
        results = [*result.values()] if isinstance(result, dict) else result if isinstance(result, tuple) else [result]
        wanted = floats if form == "frozen" else dict(module.named_parameters()) | floats
        gradients = torch.autograd.grad(
            sum((each**2).mean() for each in results), [*wanted.values()], allow_unused=True
        )
        outputs = {"output" if len(results) == 1 else f"output_{k}": each for k, each in enumerate(results)}
        for kind, named in (
            ("inputs", run),
            ("outputs", outputs),
            ("grads", dict(zip(wanted, gradients, strict=True))),
        ):
            arrays |= {f"{number}/{kind}/{k}": v.detach().numpy() for k, v in named.items() if v is not None}
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)


torch.manual_seed(0)
r = torch.randn
write("branches", Branches(), {"x": r(2, 4).abs()}, {"x": -r(3, 4).abs()}, {"x": -r(2, 4).abs()})
write("loops", Loops(), {"x": r(2, 4).tanh()}, {"x": torch.cat([r(6, 4).tanh(), torch.full((1, 4), 2.0)])})
write("writes", Writes(), {"x": r(1, 4)}, {"x": r(5, 4)})
optional = {"x": r(3, 4), "mask": r(3, 4) > 0, "gain": torch.tensor(2.0, dtype=torch.float64)}
write("python", Python(), {"x": r(3, 4)}, {"x": r(2, 3, 4)}, optional)
batched = {"tokens": torch.randint(7, (2, 5)), "state_0": r(1, 2, 4), "state_1": r(1, 2, 4)}
write("tagger", Tagger(), batched, {"tokens": torch.randint(7, (3,)), "state_0": r(1, 4), "state_1": r(1, 4)})
for form in ("traced", "scripted", "frozen"):
    write(form, Net(), {"image": r(2, 2, 6, 4)}, {"image": r(1, 2, 9, 7)}, form=form)
write("pieces", Pieces(), {"x": r(2, 4)}, {"x": r(5, 4)})
write("encoder", Encoder(), {"x": r(2, 5, 4)}, {"x": r(3, 4, 4)}, form="traced")
