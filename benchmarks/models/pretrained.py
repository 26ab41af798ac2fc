"""Pretrained transformers from Hugging Face, each with a realistic feed."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download

from benchmarks.models.inputs import Feed, images

SENTENCES = [
    "My order arrived with a cracked screen, and I would like either a new one or my money back.",
    "A patient, funny book that trusts its readers to keep up.",
    "When does the shop open on Sunday?",
    "The service was slow, the soup was cold, and not even the view could rescue a long evening.",
]
SAMPLING_RATE = 16000


def _tokens(repository: str) -> Feed:
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    encoded = tokenizer(SENTENCES, padding=True, return_tensors="np")
    return {name: encoded[name].astype(np.int64) for name in ("input_ids", "attention_mask")}


def _tokens_of_one_segment(repository: str) -> Feed:
    feed = _tokens(repository)
    return {**feed, "token_type_ids": np.zeros_like(feed["input_ids"])}


def _image(_repository: str) -> Feed:
    (image,) = images(1, seed=1)[0].values()
    return {"pixel_values": image}


def _spectrum(repository: str) -> Feed:
    """Of five seconds of a rising tone in noise, which the extractor pads to thirty."""
    time = np.arange(5 * SAMPLING_RATE) / SAMPLING_RATE
    noise = np.random.default_rng(0).normal(0, 0.01, time.size)
    sound = 0.1 * np.sin(2 * np.pi * (200 + 100 * time) * time) + noise
    extractor = transformers.AutoFeatureExtractor.from_pretrained(repository)
    features = extractor(sound, sampling_rate=SAMPLING_RATE, return_tensors="np")
    return {"input_features": features["input_features"].astype(np.float32)}


class Pretrained(NamedTuple):
    repository: str
    make_feed: Callable[[str], Feed]
    load: Callable[[str], Any] | None = None
    """Gives the module to export, unless the repository holds ONNX files."""

    def feed(self) -> Feed:
        return self.make_feed(self.repository)

    def download(self, name: str, target: Path) -> None:
        shutil.copyfile(hf_hub_download(self.repository, f"onnx/{name}.onnx"), target)

    def export(self, target: Path) -> None:
        """In f32, with an open batch, and an open length for tokens."""
        if self.load is None:
            self.download("model", target)
            return
        feed = self.feed()
        axes = {0: "batch", 1: "sequence"} if "input_ids" in feed else {0: "batch"}
        torch.onnx.export(
            _FirstOutput(self.load(self.repository), list(feed)).eval(),
            tuple(map(torch.from_numpy, feed.values())),
            target,
            input_names=list(feed),
            dynamic_axes=dict.fromkeys(feed, axes),
            opset_version=17,
            dynamo=False,
        )


class _FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """The exporter passes inputs by position."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


MODELS = {
    "minilm": Pretrained("Xenova/all-MiniLM-L6-v2", _tokens_of_one_segment),
    "distilbert": Pretrained(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        _tokens,
        transformers.AutoModelForSequenceClassification.from_pretrained,
    ),
    "vit": Pretrained(
        "google/vit-base-patch16-224",
        _image,
        transformers.AutoModelForImageClassification.from_pretrained,
    ),
    "whisper_encoder": Pretrained(
        "openai/whisper-tiny",
        _spectrum,
        lambda repository: transformers.WhisperModel.from_pretrained(repository).encoder,
    ),
}
