"""Classes, tokens, attention and sound in the window, held against ONNX Runtime."""

import json
import sys
import wave
from types import SimpleNamespace

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import numpy_helper
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from scipy.special import expit, softmax
from window_checks import faults_of

from netloupe.io.inputs.text import Text
from netloupe.io.processors.classes import class_settings

SENTENCE = "the cat sat on <b>the</b> mat"
WORDS = ["the", "Ġcat", "Ġsat", "Ġon", "Ġ<", "b", ">", "</", "Ġmat"]
VOCABULARY = list(dict.fromkeys([*WORDS, *"".join(WORDS), *(word[:end] for word in WORDS for end in (2, 3))]))
ATTENTIONS = {
    "spelled out": """
        t = Transpose <perm = [0, 1, 3, 2]> (q)
        products = MatMul (q, t)
        half = Constant <value_float = 0.5> ()
        scores = Mul (products, half)
        weights = Softmax (scores)
        heads = MatMul (weights, q)
        back = Transpose <perm = [0, 2, 1, 3]> (heads)
        joined = Constant <value_ints = [0, 0, 8]> ()
        y = Reshape (back, joined)""",
    "fused": "y = com.microsoft.MultiHeadAttention <num_heads = 2> (x, x, x)",
    "standard": "y = Attention <q_num_heads = 2, kv_num_heads = 2> (x, x, x)",
}


def open_model(user, path, text, weights=(), **settings):
    opsets = '"" : 23, "com.microsoft" : 1, "ai.onnx.ml" : 3'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in dict(weights).items())
    onnx.save(model, path)
    user.drop(path)
    for topic, data in settings.items():
        user.model.remember(topic, data)
    return onnxruntime.InferenceSession(path)


def feed(user, path, array):
    np.save(path, array)
    user.drop(path)
    user.press("Ctrl+F5")
    assert user.inspector.tabs.currentWidget() is user.inspector.meaning
    return user.inspector.meaning.currentWidget()


def point_of(sentence, number):
    (cursor := sentence.textCursor()).setPosition(sentence.toPlainText().index(sentence.tokens[number].text))
    return sentence.cursorRect(cursor).center() + QPoint(2, 0)


def listed(page):
    return [(each.texts[0], pytest.approx(each.share, abs=1e-5)) for each in page.bars.bars]


def ranking(names, probabilities):
    return [(names[each], probabilities[each]) for each in np.argsort(-probabilities, kind="stable")[:100]]


@pytest.fixture
def language(newcomer, tmp_path, request):
    pieces = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    merges = [[word[:end], word[end]] for word in WORDS for end in range(1, len(word))]
    words = {"type": "BPE", "vocab": {word: id for id, word in enumerate(VOCABULARY)}, "merges": merges}
    tokenizer = json.dumps({"version": "1.0", "pre_tokenizer": pieces, "decoder": pieces, "model": words})
    size, generator = len(VOCABULARY), np.random.default_rng(0)
    weights = {"table": generator.standard_normal((size, 8), "f"), "head": generator.standard_normal((8, size), "f")}
    text = f"""net (int64[1, n] input_ids) => (float[1, n, {size}] logits) {{
        x = Gather (table, input_ids)
        parted = Constant <value_ints = [0, 0, 2, 4]> ()
        split = Reshape (x, parted)
        q = Transpose <perm = [0, 2, 1, 3]> (split)
        {ATTENTIONS[getattr(request, "param", "spelled out")]}
        logits = MatMul (y, head)
    }}"""
    settings = {"tokenizer": {"json": tokenizer}, **class_settings(["LABEL_0"], overlap=True)}  # As GPT-2 has.
    session = open_model(newcomer, tmp_path / "lm.onnx", text, weights, **settings)
    newcomer.workspace.feed_text(Text(SENTENCE))
    newcomer.wait()
    return SimpleNamespace(
        ids=[0, 1, 2, 3, 4, 5, 6, 0, 7, 5, 6, 8],
        labels=[word.replace("Ġ", "·") for word in VOCABULARY],
        logits=lambda ids: session.run(None, {"input_ids": np.array([ids])})[0][0],
        table=weights["table"],
    )


def test_a_labels_file_names_the_classes_and_what_is_explained(newcomer, tmp_path):
    open_model(newcomer, tmp_path / "net.onnx", "net (float[1, 3] x) => (float[1, 3] y) { y = Neg (x) }")
    page = feed(newcomer, tmp_path / "x.npy", x := np.float32([[1, -2, 0.5]]))
    for lines in ("none\ndog\ncat\nfox", "dog\ncat\nfox"):
        assert page.bars.bars[0].texts[0] == "class 1"
        (tmp_path / "labels.txt").write_text(lines)
        newcomer.click(page.labels)
        newcomer.choose_file(tmp_path / "labels.txt")
        if "none" in lines:
            assert "labels.txt has 4 names, but the model scores 3 classes" in newcomer.answer()
    assert ranking(["dog", "cat", "fox"], softmax(-x[0])) == listed(page)
    newcomer.click_item(page.bars.view, page.bars.view.model().index(1, 0))
    newcomer.click(newcomer.inspector.tabs.why)
    assert newcomer.inspector.why.subject.text() == "“fox”, y[0, 2]"


@pytest.mark.parametrize(
    ("kind", "body", "overlap", "expected"),
    [
        ("float", "y = Softmax (x)", False, softmax),
        ("float", "y = LogSoftmax (x)", False, softmax),
        ("float", "y = Identity (x)", True, expit),
        (
            "int8",
            """p = Sigmoid (x) scale = Constant <value_float = 0.125> () zero = Constant <value = int8 {-4}> ()
            y = QuantizeLinear (p, scale, zero)""",
            False,
            lambda x: np.rint(expit(x) * 8) / 8,
        ),
    ],
)
def test_probabilities_are_taken_once(newcomer, tmp_path, kind, body, overlap, expected):
    text = f"net (float[2, 3] x) => ({kind}[2, 3] y) {{ {body} }}"
    open_model(newcomer, tmp_path / "net.onnx", text, **class_settings("abc", overlap=overlap))
    page = feed(newcomer, tmp_path / "x.npy", x := np.float32([[1, -2, 0], [0, 1, 3]]))
    assert ranking("abc", expected(x[0])) == listed(page)
    QTest.keyClick(page.sample, Qt.Key.Key_Up)
    assert ranking("abc", expected(x[1])) == listed(page)


def test_a_zipmap_gives_its_labels(newcomer, tmp_path):
    text = """net (float[1, 2] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap <classlabels_strings = ["ham", "spam"]> (x)
    }"""
    session = open_model(newcomer, tmp_path / "net.onnx", text)
    page = feed(newcomer, tmp_path / "x.npy", x := np.float32([[0.25, 0.75]]))
    assert session.run(None, {"x": x})[0][0] == dict(listed(page))


def test_tokens_are_predicted_at_any_position_and_appended(newcomer, language):
    newcomer.press("F5")
    page, ids = newcomer.inspector.meaning.scores, language.ids
    assert page.isVisible() and page.sentence.toPlainText() == SENTENCE
    assert ranking(language.labels, softmax(language.logits(ids)[-1])) == listed(page)
    newcomer.click_item(page.bars.view, page.bars.view.model().index(1, 0))
    longer = [*ids, page.bars.bars[1].index]
    newcomer.click(page.append)
    assert page.isVisible() and ranking(language.labels, softmax(language.logits(longer)[-1])) == listed(page)
    newcomer.click(page.take_back)
    newcomer.click(page.sentence.viewport(), point_of(page.sentence, 1))
    assert ranking(language.labels, softmax(language.logits(ids)[1])) == listed(page)
    assert "“·sat” next" in page.note.text()
    shorter = (*ids[:2], page.bars.bars[0].index)
    newcomer.press("Ctrl+Shift+Right")
    assert newcomer.workspace.feeder.inputs.encoding.ids == shorter


@pytest.mark.parametrize("language", ATTENTIONS, indirect=True)
def test_attention_is_labelled_with_tokens(newcomer, language):
    newcomer.press("Ctrl+Shift+A")
    page = newcomer.inspector.meaning.currentWidget()
    q = language.table[language.ids].reshape(-1, 2, 4).transpose(1, 0, 2)
    weights = softmax(q @ q.transpose(0, 2, 1) / 2, -1)
    assert page.isVisible() and page.matrix.queries == page.matrix.keys == [language.labels[id] for id in language.ids]
    for expected in (*weights, weights.mean(0)):
        np.testing.assert_allclose(page.matrix.values, expected, atol=1e-6)
        QTest.keyClick(page.heads, Qt.Key.Key_Down)
    newcomer.click(page.matrix, page.matrix.cell(2, 1).center().toPoint())
    assert page.caption.text().startswith("·sat → ·cat")
    np.testing.assert_allclose(page.sentence.weights, weights.mean(0)[2], atol=1e-6)


def test_a_transformers_axes_are_no_pictures_and_its_tabs_have_room(newcomer, language):
    newcomer.press("Ctrl+Shift+A")
    inspector = newcomer.inspector
    assert "(batch, head, query, key)" in inspector.heading.subtitle.text()
    for width in (1, 440, 600):
        newcomer.bench.resizeDocks([newcomer.bench.dock_of("Inspector")], [width], Qt.Orientation.Horizontal)
        newcomer.wait()
        assert not faults_of(inspector)
    assert inspector.tabs.from_here.text() == "Backward from here"
    newcomer.workspace.select_value("q")
    newcomer.wait()
    assert newcomer.reading.axes.letters == ("",) * 4


def test_saliency_colours_the_sentence(newcomer, language):
    newcomer.press("F5")
    newcomer.press("F4")
    sentence = newcomer.inspector.meaning.currentWidget().sentence
    assert sentence.isVisible() and sentence.toPlainText() == SENTENCE
    saliency, marks = newcomer.reading.array[0], sentence.extraSelections()
    assert newcomer.inspector.focus.position[-1] == saliency.argmax()
    assert [each.cursor.selectedText().strip() for each in marks[:2]] == ["the", "cat"]
    shades = np.array([each.format.background().color().alphaF() for each in marks])
    np.testing.assert_allclose(shades / shades.max(), saliency / saliency.max(), atol=0.01)


def test_the_slices_stay_once_they_are_chosen(newcomer, language):
    newcomer.press("F5")
    newcomer.click_tab(newcomer.inspector.tabs, newcomer.inspector.slices)
    newcomer.press("Ctrl+Shift+F5")
    newcomer.press("F5")
    assert newcomer.inspector.slices.isVisible() and newcomer.inspector.tabs.isTabVisible(0)
    newcomer.click_tensor("head")
    assert not newcomer.inspector.tabs.isTabVisible(0)


def test_a_waveform_is_played_and_exported(newcomer, tmp_path, monkeypatch):
    open_model(newcomer, tmp_path / "net.onnx", "net (float[1, n] x) => (float[1, n] y) { y = Sin (x) }")
    page = feed(newcomer, tmp_path / "x.npy", x := np.float32([np.arange(80_000) % 8 * np.pi / 4]))
    assert not page.export.isEnabled() and "does not state a sampling rate" in page.note.text()
    QTest.keyClick(page.rates, Qt.Key.Key_Down)
    newcomer.wait()
    assert (page.spectrogram.image.image[5].argmax(), page.rate) == (64, 8000)

    monkeypatch.setitem(sys.modules, "sounddevice", None)
    newcomer.click(page.play)
    assert "pip install sounddevice" in page.note.text() and not page.is_playing
    newcomer.click(page.export)
    newcomer.choose_file(tmp_path / "tone.wav")
    with wave.open(str(tmp_path / "tone.wav")) as file:
        assert file.getframerate() == 8000
        np.testing.assert_allclose(np.frombuffer(file.readframes(10**6), "<i2") / 32768, np.sin(x[0]), atol=4e-5)

    heard = []
    device = SimpleNamespace(play=lambda *given: heard.append(given), stop=lambda: heard.append("stop"))
    monkeypatch.setitem(sys.modules, "sounddevice", device)
    newcomer.press("Ctrl+Space")
    assert page.play.text() == "Stop" and heard[0][1] == 8000
    np.testing.assert_allclose(heard[0][0], np.sin(x).T, atol=1e-6)
    newcomer.click(page.play)
    assert heard[1:] == ["stop"]
