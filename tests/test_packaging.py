import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_folder_of_code_is_installed():
    """The list is written out because the folders are mapped to other names, and an editable install hides a gap."""
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    folders = {file.parent for top in setup["package-dir"].values() for file in (ROOT / top).rglob("*.py")}
    assert set(setup["packages"]) == {".".join(("netloupe", *each.relative_to(ROOT).parts)) for each in folders}
