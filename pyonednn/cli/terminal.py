"""What the commands put on a terminal: lines that quote users' files, and a progress bar."""

import contextlib
import shutil
import sys
from collections.abc import Iterator

from pyonednn.base.errors import printable

BAR_WIDTH = 20
LONGEST_LINE = 2000
_ERASE_LINE = "\r\x1b[K"


def safe_lines(text: str) -> list[str]:
    return [printable(line, LONGEST_LINE) for line in text.rstrip("\n").split("\n")]


@contextlib.contextmanager
def progress(done: int, total: int, label: str) -> Iterator[None]:
    """Shows a bar, on a terminal only, and erases it so that a result can take its line."""
    if not sys.stderr.isatty():
        yield
        return
    bar = "#" * (BAR_WIDTH * done // total)
    line = f"[{bar:.<{BAR_WIDTH}}] {done}/{total} {printable(label)}"
    print(line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
