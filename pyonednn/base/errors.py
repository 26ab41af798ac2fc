"""The library's exceptions, and how messages show what a user gave."""

import reprlib

from pyonednn.base.exporting import public
from pyonednn.base.sizes import OpenSize


@public
class Error(Exception):
    """The base of everything that pyonednn raises."""


@public
class InvalidArguments(Error, ValueError):
    """A malformed request. The message names the argument, what came and what was expected."""


@public
class Unimplemented(Error):
    """A well-formed request that no implementation takes. The message gives each one's reason."""


@public
class ReproducibilityWarning(UserWarning):
    """A model has nodes whose results may differ between CPUs, or are random. It names them."""


class _Brief(reprlib.Repr):
    """Shows anything on one short line."""

    def __init__(self) -> None:
        super().__init__()
        self.maxtuple = self.maxlist = 16
        self.maxstring = self.maxother = 100

    def repr_instance(self, x: object, level: int) -> str:
        if isinstance(x, OpenSize):
            return str(x.value)
        shape = getattr(x, "shape", None)
        if isinstance(shape, tuple) and len(shape) > 1:
            return f"an array of shape {tuple(shape)}"
        return " ".join(super().repr_instance(x, level).split())


def invalid(name: str, got: object, expected: str) -> InvalidArguments:
    """The error for argument `name`. However large `got` is, it is shown briefly."""
    try:
        shown = _Brief().repr(got)
    except ValueError:  # Python refuses to print an integer of thousands of digits.
        shown = f"a huge {type(got).__name__}"
    return InvalidArguments(f"{name}: got {shown}, expected {expected}")


def printable(text: str | bytes, longest: int = 200) -> str:
    """Text from a file, such as a tensor's name, as one short line that cannot steer a terminal.

    Protobuf gives bytes for a string that is not UTF-8.
    """
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:longest])
    return shown + "..." * (len(text) > longest)
