import shutil

import pytest

from netloupe.io.binary.probe import Probe

NAMES = {"plans.json", "fold_0/weights.pth"}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model/fold_0").mkdir(parents=True)
    for name in NAMES:
        (tmp_path / "model" / name).write_text("{}")
    return tmp_path / "model"


def test_a_folder_and_its_zip_have_the_same_members(folder):
    shutil.make_archive(folder, "zip", folder)
    packed, unpacked = Probe(folder.with_suffix(".zip")), Probe(folder)
    assert packed.members == unpacked.members == NAMES
    assert (packed.head[:2], unpacked.head) == (b"PK", b"")
    assert not Probe(folder / "plans.json").members


def test_members_are_listed_when_first_asked_for(folder):
    probe = Probe(folder)
    (folder / "early").touch()
    assert "early" in probe.members
    (folder / "late").touch()
    assert "late" not in probe.members


def test_a_cut_off_zip_shows_its_first_member(case):
    path = case("pytorch/views_and_types").path
    whole = Probe(path).members
    path.write_bytes(path.read_bytes()[:500])
    [first] = Probe(path).members
    assert first.endswith("/data.pkl") and first in whole
