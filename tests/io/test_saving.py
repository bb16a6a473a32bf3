"""A save is all or nothing, in every format."""

import pytest
from file_system import link_or_skip

from netloupe.engine import Control, Stopped
from netloupe.io import FormatError, load, save


@pytest.fixture(params=["tvm-json/relay_cnn3d", "onnx/transformer_ts13", "ccv/cnnp_named"])
def edited(request, case):
    model = load(case(request.param).path)
    model.edit(next(iter(model.tensors)), 3)
    return model


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_saving_over_the_open_file_keeps_its_history_readable(edited, contents):
    before, after = contents(load(edited.path)), contents(edited)
    for _ in range(2):
        save(edited, edited.path)
    assert not edited.modified
    assert contents(load(edited.path)) == after != before
    edited.undo()
    assert contents(edited) == before
    save(edited, edited.path)
    assert contents(load(edited.path)) == before


def test_permissions_and_links_survive(edited, contents, tmp_path):
    edited.path.chmod(0o640)
    mode = edited.path.stat().st_mode
    link_or_skip(link := tmp_path / f"link{edited.path.suffix}", edited.path)
    save(edited, link)
    assert link.is_symlink()
    assert edited.path.stat().st_mode == mode
    assert contents(load(link)) == contents(edited)


def test_a_stop_leaves_the_old_files(edited):
    class StopsHalfway(Control):
        def report(self, done, parts, activity=""):
            if done > parts // 2:
                self.stop()
            super().report(done, parts, activity)

    before = files_in(edited.path.parent)
    with pytest.raises(Stopped):
        save(edited, edited.path, control=StopsHalfway())
    assert files_in(edited.path.parent) == before
    assert edited.modified


def test_a_full_disk_leaves_the_old_files(edited, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    edited.path.with_name("backup").hardlink_to(edited.path)  # So that a database is written as a copy too.
    before = files_in(edited.path.parent)
    with pytest.raises(FormatError, match="No space left"):
        save(edited, edited.path)
    assert files_in(edited.path.parent) == before
    assert edited.modified


def test_an_edit_made_during_a_save_stays_unsaved(edited, tmp_path):
    name = next(iter(edited.tensors))

    class Meddles(Control):
        def report(self, done, parts, activity=""):
            edited.edit(name, 5)

    save(edited, tmp_path / "project.sqlite", control=Meddles())
    assert edited.edited == [name]
    assert (load(tmp_path / "project.sqlite").tensors[name].read() == 3).all()


def test_the_sources_own_suffix_means_its_own_format(case, tmp_path):
    source = case("onnx/transformer_ts13").path.rename(tmp_path / "model.db")
    save(load(source), tmp_path / "copy.db")
    assert load(tmp_path / "copy.db").format == "onnx"


@pytest.mark.parametrize(
    ("name", "weights", "message"),
    [
        ("copy.npy", None, r"cannot be saved as NumPy array\. Save it as \.sqlite or .*\.json"),
        ("copy.params", None, "cannot be saved as TVM parameters"),
        ("copy.txt", None, "no format goes by the suffix '.txt'"),
        ("copy.sqlite", "copy.params", "no separate weights file"),
        ("nowhere/copy.json", None, "folder does not exist"),
    ],
)
def test_what_cannot_be_saved_is_refused(case, tmp_path, name, weights, message):
    with pytest.raises(FormatError, match=message):
        save(load(case("tvm-json/relay_cnn3d").path), tmp_path / name, weights and tmp_path / weights)
    assert not list(tmp_path.glob("*copy*"))
