"""Telling of an error, with a way on where there is one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QApplication

from netloupe.engine import InputError, NodeError
from netloupe.gui import dialogs
from netloupe.gui.commands.context import Context
from netloupe.gui.commands.run import SUPPLY
from netloupe.gui.files.saving import REOPEN
from netloupe.gui.inputs.dialog import InputsDialog
from netloupe.gui.state.debugger import Debugger
from netloupe.io import FormatError, PartialWeights, SourceChanged
from netloupe.io.inputs.choices import feeds_of
from netloupe.io.inputs.feeds import FeedShapeError, MissingInput
from netloupe.io.loading.keys import key_in

UNEVEN = "The likely cause is the input's size: one that is halved and doubled again only matches if it is even."


def tell_of(context: Context, error: BaseException) -> None:
    asking = QApplication.activeModalWidget()
    if isinstance(error, FeedShapeError) and error.offers:
        if isinstance(asking, InputsDialog):
            asking.show_page(asking.inputs[error.name])
            asking.message.setText(f"'{error.name}' does not fit yet. Choose how to fit it.")
        else:
            _offer_to_fit(context, error)
        return
    if isinstance(error, MissingInput):
        _ask_for_input(context, error)
        return
    text, key = key_in(str(error))
    again = context.workspace.document.open_again
    ways = {"Use that key": partial(again, key=key)} if key and isinstance(error, FormatError) else {}
    if isinstance(error, PartialWeights):
        ways["Bind those that match"] = partial(again, partial=True)
    if ways:
        box = dialogs.ask(context.window(), text, ways, "key-outline" if key else "alert-outline")
        if not key:
            box.setDefaultButton(dialogs.Button.Cancel)
        box.open()
        return
    if isinstance(error, SourceChanged) and context.workspace.document.model:
        dialogs.show_error(context.window(), error, (REOPEN, context.workspace.reopen))
        return
    debugger = context.workspace.debugger
    node, remedy = debugger.stuck_at, None
    if isinstance(error, NodeError) and node and node.name == error.node:
        if remedy := _padding(debugger, error):
            error = InputError(f"{UNEVEN}\n\n{error}")
        elif (inputs := debugger.feeder.inputs) and inputs.feeds.guessed_sizes(inputs.graph, inputs.samples, node.name):
            error = InputError(f"{error}\n\nThe free sizes of the inputs were guessed, and may not suit the model.")
            remedy = "Choose the sizes…", context.choose_inputs
        else:
            remedy = SUPPLY, partial(context.files.choose_output, node)
    dialogs.show_error(asking if isinstance(asking, InputsDialog) else context.window(), error, remedy)


def _ask_for_input(context: Context, missing: MissingInput) -> None:
    feeder, graph = context.workspace.feeder, context.workspace.document.graph
    assert graph
    made_up = {"generate": dict.fromkeys(feeder.feeds.lacking(graph), "random")}
    ways: dict[str, Callable[[], object]] = (
        {"Read the inputs": context.workspace.remembered.use_withheld} if context.workspace.remembered.withheld else {}
    )
    ways["Choose the inputs…"] = context.choose_inputs
    ways["Use random values"] = partial(feeder.feed, feeds_of(graph, made_up, feeder.feeds))
    dialogs.ask(context.window(), f"{missing.reason}.", ways).open()


def _offer_to_fit(context: Context, error: FeedShapeError) -> None:
    text = f"{error}\n\nHow should it be fitted? The file stays as it is."
    ways = {
        title: partial(context.workspace.feeder.feed, error.feeds.with_preparation(error.name, preparation))
        for title, preparation in error.offers.items()
    }
    dialogs.ask(context.window(), text, ways, "crop").open()


def _padding(debugger: Debugger, error: NodeError) -> tuple[str, Callable[[], object]] | None:
    inputs = debugger.feeder.inputs
    if not (inputs and (likely := inputs.feeds.likely_multiple(inputs.graph, inputs.samples, error.op))):
        return None
    (names, multiple), feeds = likely, inputs.feeds
    for name in names:
        feeds = feeds.with_preparation(name, replace(feeds.sources[name].preparation, multiple=multiple))
    return f"Pad the input to a multiple of {multiple}", partial(debugger.feeder.feed, feeds, then=debugger.resume)
