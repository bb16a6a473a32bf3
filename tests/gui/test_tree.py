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
