"""Text from a user's file reaches a terminal as text."""

import pytest

from pyonednn.base.errors import printable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/model/conv.1_output:0 Größe 高さ", "/model/conv.1_output:0 Größe 高さ"),
        ("\x1b[2Ja\nb\x9b\u202e", r"\x1b[2Ja\nb\x9b\u202e"),
        (b"caf\xe9\x1b", r"caf\xe9\x1b"),
        ("caf\udce9", r"caf\udce9"),
        ("x" * 70_000, "x" * 200 + "..."),
    ],
    ids=["ordinary", "controls", "bytes", "surrogate", "long"],
)
def test_only_what_is_not_plain_text_changes(text, shown):
    assert printable(text) == shown
