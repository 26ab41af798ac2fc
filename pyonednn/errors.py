"""The library's exceptions."""

import reprlib


class Error(Exception):
    """The base of everything that pyonednn raises."""


class InvalidArguments(Error, ValueError):
    """A malformed request. The message names the argument, what came and what was expected."""


class Unimplemented(Error):
    """A well-formed request that no implementation takes. The message gives each one's reason."""


class _Brief(reprlib.Repr):
    """Shows anything on one short line."""

    def __init__(self) -> None:
        super().__init__()
        self.maxtuple = self.maxlist = 16
        self.maxstring = self.maxother = 100

    def repr_instance(self, x: object, level: int) -> str:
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
