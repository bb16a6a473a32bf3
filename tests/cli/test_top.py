"""`run --text` and `--top`."""

import numpy as np
from click.testing import CliRunner
from tiny_folders import classifier, decoder, passing

from netloupe.cli import main


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["run", *map(str, arguments), "--threads", "1"])
    assert result.exit_code == status, result.output
    return [line.split() for line in result.output.splitlines()]


def test_a_sentence_is_classified_and_a_project_remembers_it(here):
    wanted = [["POSITIVE", "1", "0.9526", "3"], ["NEGATIVE", "0", "0.0474", "0"]]
    run(classifier(here / "net"), "--text", "film=good", "--save", "a.sqlite")
    assert run("a.sqlite", "--top", 5)[-2:] == wanted
    assert run("a.sqlite", "--text", "bad", "--top", 1)[-1][0] == "NEGATIVE"


def test_the_next_token_follows_the_last(here):
    lines = run(decoder(here / "net"), "--text", "a good", "--top", 1)
    assert lines[-3] == ["logits,", "after", "position", "1", '("good"):'] and lines[-1][:3] == ['"bad"', "7", "0.9369"]


def test_a_labels_file_names_the_classes_and_probabilities_stay_as_they_are(here):
    np.save("x.npy", np.array([[0.25, 0.75]], np.float32))
    (here / "names.txt").write_text("cat\ndog\n")
    arguments = passing(here / "net.onnx", (1, 2)), "--input", "x.npy", "--top", 1, "--labels", "names.txt"
    assert run(*arguments)[-1][:3] == ["dog", "1", "0.7500"]
    (here / "names.txt").write_text("cat\ndog\nbird\n")
    assert "3 classes" in " ".join(run(*arguments, status=2)[-1])


def test_a_model_without_a_tokenizer_takes_no_text(here):
    (classifier(here / "net") / "vocab.txt").unlink()
    assert "tokenizer.json" in run("net", "--text", "good", status=2)[-1]
