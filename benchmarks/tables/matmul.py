"""The matrix products of BERT-base: its dense layers, and the two of its attention."""

from benchmarks.ratio_table import RatioTable, Row, Suite
from benchmarks.workloads.matmul import Matmul

WIDTH, HEADS = 768, 12
TOKENS = (1, 8, 32, 128, 512)
FEWEST_ATTENDING = 32


def suites(tokens: int, quantized: bool) -> dict[str, Suite]:
    # Query, key, value and output; then the feed-forward pair.
    layers = {(WIDTH, WIDTH): 4, (WIDTH, 4 * WIDTH): 1, (4 * WIDTH, WIDTH): 1}
    found: dict[str, Suite] = {
        "Dense layers": {Matmul(tokens, *dims, quantized): n for dims, n in layers.items()}
    }
    if tokens >= FEWEST_ATTENDING:
        head, batch = WIDTH // HEADS, (1, HEADS)
        found["Query by keys"] = {Matmul(tokens, head, tokens, quantized, "transposed", batch): 1}
        found["Scores by values"] = {Matmul(tokens, tokens, head, quantized, "plain", batch): 1}
    return found


TABLE = RatioTable(
    "Matmul in BERT-base, by the number of rows",
    [
        Row(f"{title}, {'int8' if quantized else 'f32'}", suite, column=str(tokens))
        for quantized in (True, False)
        for tokens in TOKENS
        for title, suite in suites(tokens, quantized).items()
    ],
)
