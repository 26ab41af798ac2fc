"""The programs in examples/ run as a user would run them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace

from support import classifier
from support.engines import NATIVE_ISAS
from support.onnx_models import Net, as_written, dynamically_quantized, images

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def run(example, *arguments):
    command = [sys.executable, EXAMPLES / example, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_resnet_layer():
    printed = run("resnet_layer.py")
    assert re.search(r"implementation: (direct|winograd):", printed)
    assert "all 100352 outputs equal the reference" in printed


def test_dask_classify_on_a_local_cluster(tmp_path):
    model, x = classifier.model(), images(21, 3, 4, 4)
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "images.npy", x)
    expected = as_written(model, x=x)[0].argmax(axis=1).tolist()
    assert len(set(expected)) > 1  # Else any order would pass.
    printed = run("dask_classify.py", tmp_path / "model.onnx", tmp_path / "images.npy")
    assert list(map(int, printed.split())) == expected


def test_embed_sentences_with_a_small_seeded_encoder(tmp_path):
    sentences = ["rain in spain", "the cat sat", "a cat sat down", "größe"]
    words = ["?", *sorted({word for sentence in sentences for word in sentence.split()})]
    tokenizer = Tokenizer(WordLevel({word: i for i, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    n = Net((1, "length"), np.int64)
    n.inputs[0].name = "input_ids"
    states = n.Tanh(n.Gather(n.rng.normal(0, 1, (len(words), 64)), "input_ids"))
    model = dynamically_quantized(n.model(n.MatMul(states, n.weights(64, 64))))
    (tmp_path / "onnx").mkdir()
    onnx.save(model, tmp_path / "onnx/model_quantized.onnx")
    (tmp_path / "lines.txt").write_text("\n".join(sentences), "utf-8")

    options = ("--folder", tmp_path, "--sentences", tmp_path / "lines.txt")
    ranking, digests = run("embed_sentences.py", "the cat sat", *options).split("\n\n")
    assert ranking.splitlines()[1] == "  1.000  the cat sat"
    assert ranking.splitlines()[2].endswith("a cat sat down") and "größe" in ranking
    found = dict(line.split()[::-1] for line in digests.splitlines())
    assert found.keys() >= set(NATIVE_ISAS) and len(set(found.values())) == 1
