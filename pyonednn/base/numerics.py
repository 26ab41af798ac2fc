"""The version of the library's arithmetic."""

from typing import Final

NUMERICS_VERSION: Final = 1
"""Rises whenever a release changes any promised bit of any result."""
