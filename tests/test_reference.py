"""The generated pages of the reference are what the code gives, and leave out nothing that they should have."""

import ast
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
GENERATORS = ROOT / "docs/generators"
NO_LIMITS = {
    "engine.kernels.elementwise.tracing:MOST_ARRAYS": "a longer expression is not fused, and still runs",
    "io.formats.gguf.encoding:MOST_LOSS": "decides when an edited tensor gets a wider type",
    "io.project.fpzip_streams:MOST_ELEMENTS_PER_BYTE": "no sound stream can pass it",
    "io.formats.mnn.reading:MAX_SLOTS": "tells an MNN file from other FlatBuffers",
    "io.formats.mnn.weights:MAX_INLINE": "a larger constant is a tensor, and not an attribute",
    "io.formats.tflite.reading:MAX_INLINE": "a larger constant is a tensor, and not an attribute",
}
"""Constants that look like limits on what a user may give, and why they are not."""


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    subprocess.run([sys.executable, GENERATORS, folder], check=True)
    return folder


@pytest.mark.parametrize("name", sorted(each.stem for each in GENERATORS.glob("*.md.in")))
def test_a_generated_page_is_up_to_date(generated, name):
    page = (ROOT / "docs/reference" / name).read_text("utf-8")
    assert page == (generated / name).read_text("utf-8"), "Run `make reference`."


def limits_in(source):
    """A module's constants that are called MAX_..., and those called MOST_... and so on that decide a refusal."""
    if not re.search("MAX_|MOST_|LARGEST|LONGEST", source):
        return set()

    def names(nodes):
        return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}

    tree = ast.parse(source)
    defined = names(target for each in tree.body if isinstance(each, ast.Assign) for target in each.targets)
    refusing = names(
        each.test for each in ast.walk(tree) if isinstance(each, ast.If) and isinstance(each.body[-1], ast.Raise)
    )
    return {name for name in defined if re.match("MAX_|MOST_|LARGEST|LONGEST" if name in refusing else "MAX_", name)}


def test_every_limit_of_the_code_is_on_the_page_or_knowingly_left_out():
    in_code = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") + f":{name}"
        for package in ("cli", "engine", "gui", "io")
        for path in (ROOT / package).rglob("*.py")
        for name in limits_in(path.read_text("utf-8"))
    }
    fields = re.findall(r"\{\{([\w.]+):(.*?)\}\}", (GENERATORS / "limits.md.in").read_text("utf-8"))
    listed = {f"{module}:{name}" for module, expression in fields for name in re.findall(r"\w+", expression)}
    assert in_code - listed == NO_LIMITS.keys(), "Give a new limit a row in docs/generators/limits.md.in."


def test_every_name_that_the_manual_imports_is_in_the_api_reference():
    pages = [page for page in (ROOT / "docs").rglob("*.md") if page.name != "adding.md"]
    manual = "\n".join(page.read_text("utf-8") for page in pages)
    shown = {
        name
        for module, names in re.findall(r"from (netloupe[\w.]*) import (\w+(?:, \w+)*)", manual)
        for name in names.split(", ")
        if callable(getattr(import_module(module), name))
    }
    listed = re.findall(r"^### (\w+)", (ROOT / "docs/reference/api.md").read_text("utf-8"), re.MULTILINE)
    assert shown and not shown - set(listed), "Name them in docs/generators/api.md.in."
