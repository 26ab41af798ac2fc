"""Ranks sentences for a query with a quantized MiniLM, whose embeddings are the same on any CPU.

    pip install onnx huggingface_hub 'tokenizers<1'
    python examples/embed_sentences.py [QUERY] [--sentences FILE]

The first run downloads Xenova/all-MiniLM-L6-v2 (23 MB). The last lines give a digest of the
embeddings for each instruction set that this CPU has: compare them with another machine's.
"""

import argparse
import hashlib
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import pyonednn as dnn

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
MOST_TOKENS = 256  # It was trained on no longer texts.

QUERY = "I cannot log in to my account."
SENTENCES = (
    "The parcel left our warehouse on Monday.",
    "Choose 'Forgot password' on the sign-in page to get a new one.",
    "Refunds reach your card within five working days.",
    "After three failed attempts, an account is locked for an hour.",
    "Simmer the lentils until they are soft.",
)


def embed(session: dnn.onnx.Session, tokenizer: Tokenizer, text: str) -> NDArray[np.float32]:
    """The mean of the tokens' states.

    Each text runs alone, since dynamic quantization takes its range over a whole batch.
    """
    tokens = tokenizer.encode(text)
    known = {
        "input_ids": [tokens.ids],
        "attention_mask": [tokens.attention_mask],
        "token_type_ids": [tokens.type_ids],
    }
    states = session.run(None, {port.name: known[port.name] for port in session.get_inputs()})[0][0]
    # One after another, so that the order of this sum is the same anywhere too.
    return np.asarray(sum(states) / np.float32(len(states)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("--sentences", type=Path, metavar="FILE", help="in UTF-8, one to a line")
    parser.add_argument("--folder", type=Path, help=f"one that holds {' and '.join(FILES)}")
    options = parser.parse_args()
    try:
        lines = (
            options.sentences.read_text("utf-8").splitlines() if options.sentences else SENTENCES
        )
        model, vocabulary = (
            options.folder / name if options.folder else Path(hf_hub_download(REPOSITORY, name))
            for name in FILES
        )
        tokenizer = Tokenizer.from_str(vocabulary.read_text("utf-8"))
        weights = model.read_bytes()
    except (OSError, UnicodeError) as error:
        parser.error(str(error))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    sentences = [line for line in lines if line.strip()]

    digests = {}
    for isa in (isa for isa in dnn.Isa if dnn.Engine(isa).isa == isa):
        session = dnn.onnx.Session(weights, dnn.Engine(isa))
        vectors = np.stack([embed(session, tokenizer, t) for t in (options.query, *sentences)])
        digests[isa] = hashlib.sha256(vectors.tobytes()).hexdigest()[:16]

    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    similarities = directions[1:] @ directions[0]
    print(options.query)
    for index in np.argsort(-similarities, kind="stable"):
        print(f"{similarities[index]:7.3f}  {sentences[index]}")
    print()
    for isa, digest in digests.items():
        print(f"{digest}  {isa}")


if __name__ == "__main__":
    main()
