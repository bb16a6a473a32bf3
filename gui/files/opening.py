"""The conversations around files: which one to open, to bind, or to read data from."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QWidget

from netloupe.engine import Node, SavedRun
from netloupe.engine.pipeline.description import TOPIC
from netloupe.gui.dialogs import ALL_FILES, ask_for_text, confirm, file_dialog, file_filter
from netloupe.gui.files.recent import Opening, Recent
from netloupe.gui.files.saving import Saving
from netloupe.gui.files.scans import ScanFiles
from netloupe.gui.state.cohort import Cohort
from netloupe.gui.state.workspace import Workspace
from netloupe.io.comparing.references import Reference
from netloupe.io.formats.hugging_face.layout import CONFIG, folder_of, home_of, weights_in
from netloupe.io.formats.registry import formats, model_suffixes
from netloupe.io.inputs import INPUT_SUFFIXES, is_sample
from netloupe.io.inputs.scans import ITK_ENDINGS, NIFTI_ENDINGS, SCAN_ENDINGS, is_series
from netloupe.io.inputs.torch_tensors import is_model
from netloupe.resources import EXAMPLE

FROM_TRANSFORMERS = "The PyTorch weights, through transformers"
INPUT_FILTERS = file_filter("Arrays, volumes, images and sound", INPUT_SUFFIXES), ALL_FILES


def checkpoint_at(path: Path) -> Path:
    """Of a Hugging Face folder only the weights, since exporting its graph may take a minute."""
    folder = folder_of(path)
    with suppress(OSError):
        if (folder / CONFIG).is_file() and (name := weights_in(folder)):
            return folder / name
    return path


class Files:
    def __init__(
        self, window: QWidget, workspace: Workspace, settings: QSettings, segment: Callable[[Path], object]
    ) -> None:
        """`segment` offers to segment a scan, or a folder of them."""
        self._window, self._workspace, self._segment = window, workspace, segment
        self._document, self.recent = workspace.document, Recent(settings, window)
        self.saving = Saving(window, workspace, self.recent)
        self.scans = ScanFiles(window, workspace)
        self.save, self.save_saved_items = self.saving.save, self.saving.save_saved_items
        workspace.opened.connect(self._add_to_recent)

    @property
    def folder(self) -> Path:
        return self.recent.folder_beside(self._document.path)

    def unless_unsaved(self, then: Callable[[], object]) -> None:
        self.scans.unless_unsaved(lambda: self.saving.unless_unsaved(then))

    def choose_model(self) -> None:
        self.choose("Open a model", self.open)

    def choose_folder(self) -> None:
        self.choose("Open a model's folder", self.open, folder=True)

    def choose_weights(self) -> None:
        self.choose("Bind weights", lambda path: self.unless_unsaved(lambda: self._workspace.bind_weights(path)))

    def choose_graph(self) -> None:
        def bind(graph: Path) -> None:
            self.unless_unsaved(lambda: self._workspace.open(graph, self._document.path, key=self._document.key))

        self.choose("Open a graph for these weights", bind)

    def choose_reference(self, *, folder: bool = False) -> None:
        def start(path: Path) -> None:
            path = path if self._document.graph else checkpoint_at(path)
            self._workspace.comparing.start(Reference.of_file(path), [path])

        title = f"Compare {self._document.path.name if self._document.path else 'the model'} with"
        self.choose(title, start, folder=folder)

    def choose_key(self) -> None:
        def pick(key: str) -> None:
            self.unless_unsaved(lambda: self._workspace.pick_key(key.strip() or None))

        question = "Take the tensors called __key__[name] or key.name.\nLeave it empty for the whole file."
        if self._document.graph and (files := self._document.files) and not files[1]:
            question = "Open one of the file's signatures.\nLeave it empty for its first subgraph."
        keys = self._document.keys
        ask_for_text(self._window, "Pick a key", question, self._document.key or keys[0], pick, [*keys, ""])

    def choose_variant(self) -> None:
        assert self._document.path
        variants, folder = self._document.variants, home_of(self._document.path)
        titles = {
            FROM_TRANSFORMERS if each.name == CONFIG else each.relative_to(folder).as_posix(): each for each in variants
        }
        present = next((title for title, path in titles.items() if path == self._document.path), next(iter(titles)))

        def pick(title: str) -> None:
            self.unless_unsaved(lambda: self._workspace.open_variant(titles.get(title, folder / title)))

        ask_for_text(self._window, "Choose a variant", f"The graphs in {folder.name}:", present, pick, list(titles))

    def choose_output(self, node: Node | None) -> None:
        if node and (name := self._workspace.output_to_supply(node)):
            supply = partial(self._workspace.supply, name)
            file_dialog(self._window, f"Supply '{name}'", self.folder, INPUT_FILTERS, supply).open()

    def choose_data(self, *, folder: bool) -> None:
        def chosen(path: Path) -> None:
            self._workspace.training.choose(path=path)

        filters = [] if folder else [file_filter("NumPy archives", [".npz"]), ALL_FILES]
        file_dialog(self._window, "Choose the training data", self.folder, filters, chosen).open()

    def open(self, path: Path) -> None:
        self.unless_unsaved(lambda: self._workspace.open(path))

    def reopen(self, opening: Opening) -> None:
        if not opening.path.exists():
            self.recent.remove(opening)
        self.unless_unsaved(lambda: self._workspace.open(opening.path, opening.weights, key=opening.key))

    def open_example(self) -> None:
        self.unless_unsaved(
            lambda: self._workspace.open(EXAMPLE.graph, EXAMPLE.weights, EXAMPLE.inputs, EXAMPLE.targets)
        )

    def open_example_scans(self) -> None:
        self.unless_unsaved(lambda: self._workspace.open(EXAMPLE.graph, EXAMPLE.weights, then=self._segment_example))

    def drop(self, paths: Sequence[Path]) -> None:
        """A model opens, with a second one as its weights; samples become the inputs, if there is a graph to feed."""
        if len(paths) == 1 and self._is_to_segment(paths[0]):
            self._segment(paths[0])
            return
        inputs = self._document.graph.inputs if self._document.graph else ()
        samples = [path for path in paths if is_sample(path) and not is_model(path, inputs)]
        graphs = tuple(suffix for format in formats() if format.weights_suffix for suffix in format.suffixes)
        graphs += (".pt2", ".ts", ".onnx")
        models = sorted((path for path in paths if path not in samples), key=lambda path: path.suffix not in graphs)
        if models:
            weights, feed = next(iter(models[1:]), None), partial(self._workspace.feed_files, samples)
            self.unless_unsaved(lambda: self._workspace.open(models[0], weights, then=lambda: samples and feed()))
        elif samples and not self._document.graph and samples[0].suffix.lower() in model_suffixes():
            self.open(samples[0])
        elif samples:
            self._workspace.feed_files(samples)

    def close(self) -> None:
        self.unless_unsaved(self._document.close)

    def delete_run(self, run: SavedRun) -> None:
        def delete() -> None:
            self._document.delete_run(run.name)
            self._document.when_settled(self.save_saved_items)

        confirm(self._window, f"Delete the run '{run.name}' from the project? That cannot be undone.", "Delete", delete)

    def _is_to_segment(self, path: Path) -> bool:
        """A folder of scans, or any scan for a model that has a pipeline."""
        if not ((model := self._document.model) and model.graph):
            return False
        with suppress(OSError):
            if path.is_dir() and not is_series(path):  # A model's folder may hold a picture, but no volume.
                return any(each.name.lower().endswith((*NIFTI_ENDINGS, *ITK_ENDINGS)) for each in path.iterdir())
            return TOPIC in model.settings and (path.is_dir() or path.name.lower().endswith(SCAN_ENDINGS))
        return False

    def _segment_example(self) -> None:
        if model := self._document.model:
            self._workspace.previews.submit(
                lambda _: Cohort.of(model, EXAMPLE.scans, EXAMPLE.labels, options=EXAMPLE.options),
                self._workspace.segmenting.start,
            )

    def choose(self, title: str, then: Callable[[Path], object], *, folder: bool = False) -> None:
        def chosen(path: Path) -> None:
            self.recent.visit(path)
            then(path)

        filters = [file_filter("Models and checkpoints", model_suffixes()), ALL_FILES]
        filters += [file_filter(format.title, format.suffixes) for format in formats()]
        file_dialog(self._window, title, self.folder, [] if folder else filters, chosen).open()

    def _add_to_recent(self) -> None:
        if self._document.files:
            self.recent.add(*self._document.files, self._document.key)
