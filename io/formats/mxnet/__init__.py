"""MXNet: `<prefix>-symbol.json` and `<prefix>-<epoch>.params`."""

import glob
import re
from pathlib import Path

from netloupe.io.binary.probe import Probe
from netloupe.io.formats.mxnet import params
from netloupe.io.formats.mxnet.graph import build_graph
from netloupe.io.formats.params_files import ParamsFormat
from netloupe.io.formats.tvm import TvmJson
from netloupe.io.formats.tvm.document import KINDS


class MxnetSymbol(TvmJson):
    """TVM's graphs descend from these, and are read and written as text in the same way."""

    name = "mxnet-symbol"
    title = "MXNet symbol"
    keeps_graph_edits = False
    weights_format = "mxnet-params"
    lower = staticmethod(build_graph)

    def recognises(self, probe: Probe) -> bool:
        ops = set(re.findall(r'"op"\s*:\s*"([^"]*)"', probe.text))
        return super().recognises(probe) and "null" in ops and not ops <= set(KINDS)

    def weights_beside(self, path: Path) -> list[Path]:
        prefix = re.sub("-symbol$", "", path.stem, flags=re.IGNORECASE)
        epochs = sorted(path.parent.glob(f"{glob.escape(prefix)}-{'[0-9]' * 4}.*"), reverse=True)
        found = [each for each in epochs if each.suffix.lower() == ".params"]
        return [*(found or [path.with_name(f"{prefix}-0000.params")]), *super().weights_beside(path)]


class MxnetParams(ParamsFormat):
    name = "mxnet-params"
    title = "MXNet parameters"
    signature = params.SIGNATURE
    dtypes = params.TYPES
    read = staticmethod(params.read)
    write = staticmethod(params.write)
