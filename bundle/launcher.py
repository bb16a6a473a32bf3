"""The download's program: the `netloupe` command, or one of its child processes."""

import os
import runpy
import sys

SCRIPT_FLAG = "--child-script"
"""As in `engine/children.py`. To import that would load the engine before `--help`, or any check of `ulimit`."""

# Windows gives a program without a console no streams.
for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
    if getattr(sys, name) is None:
        setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: PTH123, SIM115

if sys.argv[1:2] == [SCRIPT_FLAG]:
    del sys.argv[:2]
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except Exception as error:  # Left to PyInstaller, it would open a dialog, and wait.
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(1)
else:
    from netloupe.cli import main

    main(prog_name="netloupe")
