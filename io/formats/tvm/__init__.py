"""Apache TVM: JSON graphs and their `.params` files."""

import json
from pathlib import Path

from netloupe.engine.memory import MB, size_text
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FormatError
from netloupe.io.format import Contents, Format, SaveJob
from netloupe.io.formats.params_files import ParamsFormat
from netloupe.io.formats.tvm import params
from netloupe.io.formats.tvm.graph import build_graph
from netloupe.io.limits import parse_json

MAX_JSON_BYTES = 256 * MB


class TvmJson(Format):
    name = "tvm-json"
    title = "TVM JSON graph"
    suffixes = (".json",)
    weights_suffix = ".params"
    weights_format = "tvm-params"
    keeps_graph_edits = True
    lower = staticmethod(build_graph)

    def recognises(self, probe: Probe) -> bool:
        # A comment or a code fence is not JSON, but the parser's complaint says best what to remove.
        return probe.text.lstrip().startswith(("{", "//", "/*", "```"))

    def read(self, path: Path) -> Contents:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise FormatError(f"a JSON graph may have at most {size_text(MAX_JSON_BYTES)}")
        text = path.read_bytes()
        try:
            document = parse_json(text)
        except UnicodeError:
            raise  # `about` has better advice for it.
        except ValueError as error:
            raise FormatError(
                f"this is not valid JSON: {error}. Mend it there, or fetch it again if cut off"
            ) from error
        return Contents(graph=GraphSource(self.name, lambda: document), original=text)

    def holds(self, graph: GraphSource | None) -> bool:
        return graph is not None and graph.format == self.name

    def with_graph_edits(self, job: SaveJob) -> SaveJob:
        from netloupe.io.formats.tvm.editing import with_edits_built_in

        return with_edits_built_in(job, self.name)

    def write(self, job: SaveJob) -> None:
        assert job.graph is not None
        text = job.original
        if not isinstance(text, bytes):
            # TVM's reader rejects \u escapes.
            text = json.dumps(job.graph.document(), ensure_ascii=False, indent=2).encode()
        job.staging.file(job.path).write_bytes(text)


class TvmParams(ParamsFormat):
    name = "tvm-params"
    title = "TVM parameters"
    signature = params.SIGNATURE
    dtypes = params.CODES
    read = staticmethod(params.read)
    write = staticmethod(params.write)
