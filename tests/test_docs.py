"""The manual holds: its commands and snippets run and print what it shows, and its links lead somewhere."""

import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from building import assert_close, by_onnxruntime, model_of, node, normal
from click.testing import CliRunner
from manual import PAGES, ROOT, furnish, title_of

from netloupe.cli import main
from netloupe.engine import Objective, Session
from netloupe.engine.operators import registry
from netloupe.io import load

WALKS = [ROOT / "docs/tutorial.md", *sorted((ROOT / "docs/jobs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


RECIPES = [page for page in PAGES if "@operator(" in "".join(blocks(page, "python"))]
SCRIPTS = [page for page in PAGES if blocks(page, "python") and page not in RECIPES]


def commands_in(text):
    lines = re.findall(r"^ *((?:netloupe|python -c) .*)", text.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True)[1:] for line in lines]


@pytest.fixture(scope="module")
def furniture(tmp_path_factory):
    return furnish(tmp_path_factory.mktemp("manual"))


@pytest.fixture
def run(furniture, tmp_path, monkeypatch):
    """Runs a command among the files that the manual names. In place of the window, the model is run on its inputs."""

    named = set()

    def command(words):
        if words[0] == "-c":
            exec(words[1], {})
            return ""
        if words == ["example", "--scans"]:
            words = [*words, "--out", "example"]
        if words[0] not in main.commands:
            words = ["run" if "--input" in words else "info", *words]
            if "--target" in words:
                assert Path(words.pop(words.index("--target") + 1)).exists()
                words.remove("--target")
        if words[:2] == ["example", "--files"]:
            (tmp_path / "empty").mkdir()
            monkeypatch.chdir(tmp_path / "empty")
        # The stand-ins are for reading. A file that a page writes before it has read it is not there yet.
        for flag, word in pairwise(words):
            is_written = flag in ("--out", "--save") or (words[0] == "convert" and [word] == words[2:3])
            if is_written and word not in named and words.count(word) == 1:
                Path(word).unlink(missing_ok=True)
        named.update(words)
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        may_find = words[0] == "diff" or "--break-on-nan" in words
        assert result.exit_code in (0, may_find), f"netloupe {shlex.join(words)}\n{result.output}"
        return result.output

    monkeypatch.chdir(shutil.copytree(furniture, tmp_path / "work"))
    return command


@pytest.mark.parametrize("page", [page for page in PAGES if commands_in(page.read_text("utf-8"))], ids=title_of)
def test_the_commands_of_a_page_run(run, page):
    """The tutorial and the jobs also show what is printed, with … for what they leave out."""
    said = "".join(run(words) for words in commands_in(page.read_text("utf-8")))
    for line in "".join(blocks(page, "text")).splitlines() if page in WALKS else ():
        assert re.search(".*".join(map(re.escape, line.split("…"))), said), f"{line}\n{said}"


@pytest.mark.parametrize("name", ["", *main.commands])
def test_the_help_has_examples_that_run(run, name):
    text = run([name, "--help"]) if name else CliRunner().invoke(main, ["--help"]).output
    examples = commands_in(text.partition("Examples:")[2])
    assert examples
    for words in examples if name not in ("example", "desktop") else ():
        run(words)


@pytest.fixture
def execute(run, monkeypatch):
    """Runs a page's Python, and gives its names. What it registers is forgotten after the test."""
    registry.operators()
    monkeypatch.setattr(registry, "_operators", dict(registry._operators))
    monkeypatch.setattr("netloupe.io.formats.registry._added", [])
    Path("unet.sqlite").unlink()

    def names_of(page):
        names = {"__name__": "manual"}
        for block in blocks(page, "python"):
            exec(block, names)
        return names

    return names_of


def test_the_python_of_the_reference_runs_and_saves_its_edits(execute):
    names = execute(ROOT / "docs/reference/python.md")
    assert load("mixed.onnx").tensors.keys() == names["repair"].model(names["mixed"]).tensors.keys()
    original = load("unet.onnx").tensors
    for file in ("unet.sqlite", "pruned.sqlite", "mended.onnx"):
        saved = load(file).tensors
        assert saved.keys() == original.keys()
        assert any(not np.array_equal(each.read(), saved[name].read()) for name, each in original.items()), file


def test_the_python_of_a_job_explains_the_most_confident_voxel(execute):
    names = execute(ROOT / "docs/jobs/prediction.md")
    assert names["run"].value("output_0")[0, 0, 23, 20, 21] > 0.99 and names["heat"].max() > 0


def test_no_python_is_left_untested():
    assert {title_of(page) for page in SCRIPTS} == {"reference/python", "jobs/prediction"}


@pytest.mark.parametrize("page", RECIPES, ids=title_of)
def test_the_operator_of_a_page_runs_and_has_the_right_gradient(execute, page):
    [shown] = [each for each in execute(page).values() if isinstance(each, registry.Operator)]
    [domain] = [domain for (domain, _), entries in registry._operators.items() if shown in entries]
    attributes = {name: value + 0.25 for name, value in shown.defaults.items()}
    model, x, target = model_of([node(shown.name, "x", "y", domain=domain, **attributes)]), normal(9), normal(9, seed=1)
    assert registry.find(model.graph.nodes[0].lowering[0]) is shown
    assert_close(
        Session(model).run({"x": x})["y"], shown(x, **attributes) if domain else by_onnxruntime(model, {"x": x})["y"]
    )
    above, below = ((shown(np.float64(x) + step, **attributes) - target) ** 2 / x.size for step in (1e-6, -1e-6))
    assert_close(Session(model).gradients({"x": x}, [Objective("y", "mse", target)])["x"], (above - below) / 2e-6)


def test_the_plugin_of_the_manual_is_the_package_that_is_tested():
    page, package = ROOT / "docs/developers/plugins.md", ROOT / "tests/plugin"
    assert blocks(page, "toml") == [(package / "pyproject.toml").read_text("utf-8")]
    assert blocks(page, "python") == [(package / "netloupe_acme.py").read_text("utf-8")]


def test_the_sql_runs(run):
    run(["run", "unet.onnx", "--input", "scan.nii.gz", "--save", "runs.sqlite", "--name", "baseline"])
    statements = [each for page in PAGES for block in blocks(page, "sql") for each in block.split(";") if each.strip()]
    with closing(sqlite3.connect("runs.sqlite")) as database:
        assert statements and all(database.execute(each).fetchall() for each in statements)


@pytest.mark.parametrize("page", PAGES, ids=title_of)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                file,
                anchor,
            )


def test_every_picture_is_shown_and_is_taken_by_the_script():
    shown = {name for page in PAGES for name in re.findall(r"pictures/(.*?)\.png", page.read_text("utf-8"))}
    taken = re.findall(r'(?:take|keep)\("(.*?)"', (ROOT / "docs/make_pictures.py").read_text("utf-8"))
    assert shown == set(taken) == {each.stem for each in (ROOT / "docs/pictures").iterdir()}
