"""A processor as a plain value, so that plans for any machine can be made on this one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from pyonednn import _native
from pyonednn.base.tuning import Tuning, tuning_for

# For a CPU that reports no caches, as under some hypervisors: small enough to suit any.
_DEFAULT_CACHES = {"l1": 32 << 10, "l2": 256 << 10, "l3": 2 << 20}


@dataclass(frozen=True, slots=True)
class Cpu:
    """`features` has those of `Isa`, and VBMI. Cache sizes are in bytes, and 0 is unknown."""

    features: int
    name: str = ""
    l1: int = 0
    l2: int = 0
    l3: int = 0
    vendor: str = ""
    family: int = 0
    model: int = 0
    tuning: Tuning = None  # type: ignore[assignment]
    """Left out, it is the one that the other fields call for."""

    def __post_init__(self) -> None:
        tuning = tuning_for(self.vendor, self.family, self.model, self.features)
        for field, default in {"name": "unknown CPU", "tuning": tuning, **_DEFAULT_CACHES}.items():
            if not getattr(self, field):
                object.__setattr__(self, field, default)

    @staticmethod
    @cache
    def host() -> Cpu:
        """The processor that this process runs on. Off x86-64 it has no features."""
        found = _native.detect_cpu()
        caches = (found.l1, found.l2, found.l3)
        return Cpu(found.features, found.name, *caches, found.vendor, found.family, found.model)
