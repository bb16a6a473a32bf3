import numpy as np

from netloupe.engine import Key
from netloupe.gui.tensors.grouping import grouped
from netloupe.resources import EXAMPLE

WEIGHT = "net.conv1.weight"


def test_the_filter_hides_tensors_and_leaves_the_selection(user):
    tensors = user.bench.tensors
    user.click_tensor(WEIGHT)
    user.type(tensors.filter, "BIAS", enter=False)
    assert tensors.index_of("net.conv1.bias").isValid() and not tensors.index_of(WEIGHT).isValid()
    assert user.reading.key == Key(WEIGHT)


def test_a_selected_group_never_comes_to_stand_for_other_tensors(newcomer, tmp_path):
    names = [f"{group}.{layer}.{role}" for group in "ab" for layer in range(3) for role in ("weight", "bias")]
    np.savez(tmp_path / "layers.npz", **dict.fromkeys(names, np.ones(2, np.float32)))
    newcomer.drop(tmp_path / "layers.npz")
    tree = newcomer.bench.tensors
    newcomer.type(tree.filter, "bias", enter=False)
    newcomer.command("select-listed")
    tree.filter.clear()
    newcomer.wait()
    assert tree.selected_names == names[1::2]

    newcomer.click_item(tree.view, tree.rows.index(0, 0))
    assert tree.selected_names == names[:6]
    newcomer.workspace.document.change(lambda model, _: model.commit("Delete", dict.fromkeys(names[:6])))
    newcomer.wait()
    assert tree.selected_names == [] and not newcomer.window.commands.by_id["export-tensors"].isEnabled()


def test_a_value_that_is_not_stored_is_no_tensor_to_export(user):
    user.click_node("relu")
    assert not user.window.commands.by_id["export-tensors"].isEnabled()


def test_a_bare_checkpoint_offers_to_find_its_graph(newcomer):
    newcomer.drop(EXAMPLE.weights)
    assert newcomer.bench.overview.isVisible() and newcomer.reading.editable
    assert not newcomer.window.toolbar.buttons["step"].isEnabled()
    newcomer.window.commands.by_id["bind-graph"].trigger()
    newcomer.choose_file(EXAMPLE.graph)
    assert newcomer.canvas.isVisible() and not newcomer.model.missing_weights


def test_names_are_grouped_without_idle_levels():
    net, head = grouped(["net.block.0.w", "net.block.0.b", "net.block.1.w", "/head/w"])
    assert (net.label, head.label) == ("net.block", "head/w")
    assert [child.label for child in net.children] == ["0.w", "0.b", "1.w"]


def test_ccv_names_are_grouped_by_key_and_layer():
    unet, vae = grouped(["__unet__[t-bn-0-0]", "__vae__[t-3-0]__up__", "__unet__[t-1-0]", "__unet__[r-bn-0-1(2)]"])
    assert (unet.label, [layer.label for layer in unet.children]) == ("unet", ["bn-0", "1"])
    assert [leaf.label for leaf in unet.children[0].children] == ["parameter 0", "internal 1 on device 2"]
    assert vae.children[0].children[0].label == "parameter 0 up"


def test_a_deeply_nested_tensor_keeps_its_shape(newcomer, tmp_path, monkeypatch):
    names = [f"{'inner.' * depth}{leaf}" for depth in range(5) for leaf in ("all_modules.weight", "b", "c")]
    np.savez(tmp_path / "deep.npz", **dict.fromkeys(names, np.zeros((32, 64, 3, 3, 3), np.int8)))
    newcomer.drop(tmp_path / "deep.npz")
    written = []
    monkeypatch.setattr("netloupe.gui.widgets.rows._write", lambda painter, place, text, *_: written.append(text))
    newcomer.bench.tensors.view.grab()
    assert sum(text in ("32×64×3×3×3", "32×64×3³") for text in written) == len(names)
