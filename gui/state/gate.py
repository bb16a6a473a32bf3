"""The window's comparison as a `netloupe diff` command, to gate a build on."""

from dataclasses import asdict

from PySide6.QtGui import QGuiApplication

from netloupe.engine.running.alterations import Alterations
from netloupe.gui.state.workspace import Workspace
from netloupe.io.inputs.choices import GOAL_FLAGS, choices_of, flags_of
from netloupe.io.loading.origin import origin_of
from netloupe.io.shell import quoted


def is_of_files(workspace: Workspace) -> bool:
    """Whether a command would compare the same: it sees no unsaved edit, what-if, saved run or patch of a scan."""
    comparing, session, inputs = workspace.comparing, workspace.debugger.session, workspace.feeder.inputs
    if workspace.document.unsaved_edits or (inputs and (inputs.window or inputs.replayed)):
        return False
    is_altered = session and (session.supplied or session.alterations != Alterations())
    return bool(comparing.result and comparing.arguments and workspace.document.files and not is_altered)


def copy_command(workspace: Workspace) -> None:
    document, comparing, inputs = workspace.document, workspace.comparing, workspace.feeder.inputs
    assert document.files
    path, weights = document.files
    words = ["diff", path.absolute(), *comparing.arguments]
    options = {"weights": weights and weights.absolute(), "key": document.key, **asdict(comparing.criteria)}
    options["partial"] = bool(document.model and (origin := origin_of(document.model)) and origin.partial)
    for name, value in options.items():
        if value is not None and value is not False:
            words += [f"--{name.replace('_', '-')}", *[value] * (value is not True)]
    flags = ""
    if inputs and comparing.result and comparing.result.outputs:
        choices = choices_of(inputs.graph, inputs.feeds)
        if comparing.folder:
            choices["input"] = {"": str(comparing.folder)}
        # Without any flag for the inputs, two files of the same network would not be run.
        flags = flags_of(choices, GOAL_FLAGS) or "--seed 0"
    QGuiApplication.clipboard().setText(f"netloupe {quoted(*words)} {flags}".strip())
    workspace.news.emit("Copied a netloupe diff command. Its exit status is 0 only if the two agree")
