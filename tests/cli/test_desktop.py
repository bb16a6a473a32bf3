import configparser
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from netloupe.cli import main


@pytest.mark.skipif(sys.platform != "linux", reason="desktop entries are for Linux")
def test_the_desktop_entry_starts_this_installation_and_can_be_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert CliRunner().invoke(main, ["desktop"]).exit_code == 0
    (entry := configparser.ConfigParser(interpolation=None)).read(tmp_path / "applications/netloupe.desktop")
    command = shlex.split(entry["Desktop Entry"]["Exec"].replace("%f", "--help"))
    assert b"Open the window" in subprocess.run(command, capture_output=True, check=True).stdout
    assert list(tmp_path.rglob(f"{entry['Desktop Entry']['Icon']}.svg"))
    CliRunner().invoke(main, ["desktop", "--remove"])
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
