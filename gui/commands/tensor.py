"""The Tensor menu: what the inspector shows, and how."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from netloupe.engine.objectives.activations import remembered
from netloupe.gui.commands.command import Command, Menu
from netloupe.gui.commands.context import Context
from netloupe.gui.inspector.choices import ACTIVATIONS, COLOUR_MAPS, CT_WINDOWS, LANDMARKS, OVERLAYS

if TYPE_CHECKING:
    from netloupe.gui.inspector.panel import Inspector
    from netloupe.gui.inspector.reading import Reading

    Use = Callable[[Inspector, Reading], object]

JUMP_KEYS = {"min": "Ctrl+Shift+M", "max": "Ctrl+M", "fault": "Ctrl+J"}
OVERLAY_KEYS = {"values": "Ctrl+Shift+L", "labels": "Ctrl+L", "outline": "Ctrl+T", "errors": "Ctrl+Shift+T"}
ZOOM_STEP = 2


def menu(context: Context) -> Menu:
    selection, document = context.workspace.selection, context.workspace.document

    def bound(use: "Use") -> Callable[[], bool]:
        """The inspector has not always read something."""

        def call() -> bool:
            reading = context.workbench.inspector.focus.reading if document.model else None
            return bool(reading and use(context.workbench.inspector, reading))

        return call

    def command(
        id: str, title: str, run: "Use", keys: str = "", when: "Use" = _drawable, checked: "Use | None" = None
    ) -> Command:
        return Command(id, title, bound(run), keys, enabled=bound(when), checked=bound(checked) if checked else None)

    def jump(name: str) -> Command:
        return command(
            f"go-to-{name}",
            LANDMARKS[name],
            lambda it, reading: it.focus.go_to(reading.key, name),
            JUMP_KEYS[name],
            lambda it, reading: name in reading.survey.landmarks if reading.survey else it.focus.surveying,
        )

    def colours(name: str) -> Command:
        return command(
            f"colours-{name}",
            COLOUR_MAPS[name],
            lambda it, _: it.appearance.set_colour_map(name),
            checked=lambda it, _: it.appearance.colour_map == name,
        )

    def overlay(name: str) -> Command:
        return command(
            f"overlay-{name}",
            OVERLAYS[name],
            lambda it, reading: it.appearance.toggle_overlay(reading, name),
            OVERLAY_KEYS.get(name, ""),
            lambda it, reading: it.appearance.can_overlay(reading, name),
            lambda it, reading: it.appearance.overlay_of(reading) == name,
        )

    def activation(name: str | None) -> Command:
        return command(
            f"activation-{name or 'auto'}",
            ACTIVATIONS[name],
            lambda _, reading: context.workspace.choose_activation(reading.output, name),
            when=lambda _, reading: reading.output and not context.workspace.training.running,
            checked=lambda _, reading: (
                reading.output and document.model and remembered(document.model).get(reading.output) == name
            ),
        )

    def ct_window(name: str) -> Command:
        title, level, width = CT_WINDOWS[name]
        return command(
            f"window-{name}",
            f"CT window: {title.lower()} (level {level}, width {width})",
            lambda it, reading: it.appearance.set_ct_window(reading, level, width),
            when=lambda it, reading: it.appearance.can_be_ct(reading),
        )

    def has_classes(inspector: "Inspector", reading: "Reading") -> bool:
        return inspector.appearance.overlay_of(reading) not in ("none", "values")

    def enlarge(inspector: "Inspector", _: "Reading") -> None:
        """Each slice in turn, and then all three."""
        number = inspector.appearance.enlarged
        inspector.appearance.toggle_enlarged(0 if number is None else min(number + 1, 2))

    def export(inspector: "Inspector", _: "Reading", labels: bool = False) -> None:
        inspector.exports.choose_file(context.window(), context.files.folder, labels)

    def page(name: str, title: str) -> Command:
        return command(f"tensor-{name}", title, lambda it, _: it.tabs.setCurrentWidget(getattr(it, name)), when=_always)

    colour_entries = [
        *map(colours, COLOUR_MAPS),
        None,
        command(
            "rgb",
            "Three channels as RGB",
            lambda it, reading: it.appearance.toggle_rgb(reading),
            when=lambda _, reading: reading.drawable and reading.axes.colour is not None,
            checked=lambda it, reading: it.appearance.is_rgb(reading),
        ),
        command(
            "hold-window",
            "Keep this window for all tensors",
            lambda it, reading: it.appearance.toggle_held_window(reading),
            when=lambda _, reading: reading.drawable and reading.survey,
            checked=lambda it, _: it.appearance.held_window,
        ),
        command(
            "reset-window",
            "Reset the window",
            lambda it, reading: it.appearance.set_window(reading, None),
            when=lambda it, reading: it.appearance.window(reading) != reading.levels,
        ),
        None,
        *map(ct_window, CT_WINDOWS),
    ]
    overlay_entries = [
        *map(overlay, OVERLAYS),
        None,
        command(
            "outlines",
            "Classes as outlines",
            lambda it, _: it.appearance.toggle_outlines(),
            "Ctrl+U",
            lambda it, reading: it.appearance.overlay_of(reading) in ("labels", "target"),
            lambda it, _: it.appearance.outlined,
        ),
        command("hide-class", "Hide the class under the crosshair", lambda it, _: it.hide_class(), when=has_classes),
        command("only-class", "Hide the other classes", lambda it, _: it.hide_class(others=True), when=has_classes),
        command(
            "show-classes",
            "Show all classes",
            lambda it, _: it.appearance.hide_classes(()),
            when=lambda it, _: it.appearance.hidden,
        ),
    ]
    entries: list[Command | Menu | None] = [
        Command(
            "show-gradient",
            "Show the gradient",
            lambda: selection.show_gradient(not selection.shows_gradient),
            "Ctrl+G",
            enabled=lambda: selection.key and document.graph,
            checked=lambda: selection.shows_gradient,
        ),
        None,
        page("slices", "Show the slices"),
        page("channels", "Show the channels"),
        page("table", "Show the table"),
        page("statistics", "Show each channel's statistics"),
        Command(
            "tensor-node",
            "Show the node",
            lambda: (it := context.workbench.inspector).tabs.setCurrentWidget(it.node),
            enabled=lambda: selection.node,
        ),
        None,
        *map(jump, LANDMARKS),
        command("slice-zoom-in", "Zoom into the picture", lambda it, _: it.zoom_by(ZOOM_STEP)),
        command("slice-zoom-out", "Zoom out of the picture", lambda it, _: it.zoom_by(1 / ZOOM_STEP)),
        command("slice-fit", "Fit the picture", lambda it, _: it.zoom_by(0)),
        command("enlarge-slice", "Enlarge the next slice", enlarge, when=lambda _, r: len(r.axes.shown) == 3),
        None,
        Menu("Colours", colour_entries),
        Menu("Overlay", overlay_entries),
        Menu("Activation of this output", list(map(activation, ACTIVATIONS))),
        command(
            "assign-axes",
            "Assign axes…",
            lambda it, _: it.choose_axes(),
            when=lambda _, r: len(r.axes.shape) > 1 and not r.is_case,
        ),
        command(
            "pin-tensor",
            "Pin beside the next ones",
            lambda it, _: it.toggle_pin(),
            "Ctrl+Shift+P",
            lambda it, reading: it.focus.pinned or (reading.drawable and reading.axes.shown),
            lambda it, _: it.focus.pinned,
        ),
        None,
        command("select-slice", "Select the slice", lambda it, _: it.focus.select_slice(), when=_has_elements),
        command(
            "select-nothing",
            "Clear the selection",
            lambda it, _: it.focus.select({}),
            when=lambda it, _: it.focus.selection,
        ),
        command("copy-values", "Copy as TSV", lambda it, _: it.exports.copy(), "Ctrl+Shift+C", _has_elements),
        command("export-tensor", "Export the tensor or selection…", export, "Ctrl+Shift+X", _always),
        command(
            "export-labels",
            "Export its label map…",
            partial(export, labels=True),
            when=lambda _, reading: reading.has_labels and reading.survey and not reading.is_case,
        ),
        command(
            "export-figure",
            "Export a figure with its legend…",
            lambda it, _: it.exports.choose_figure(context.window(), context.files.folder, it.slices.views[0]),
            when=lambda _, reading: reading.drawable and len(reading.axes.shown) > 1,
        ),
    ]
    return Menu("Te&nsor", entries)


def _always(inspector: "Inspector", reading: "Reading") -> bool:
    return True


def _drawable(inspector: "Inspector", reading: "Reading") -> bool:
    return reading.drawable


def _has_elements(inspector: "Inspector", reading: "Reading") -> bool:
    return reading.tensor.size > 0
