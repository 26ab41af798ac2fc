"""What a figure must reach, and how a table says whether it did."""

from dataclasses import dataclass

import pyonednn as dnn

MISSED = "**missed**"


def verdict(met: bool) -> str:
    return "met" if met else MISSED


@dataclass(frozen=True)
class Target:
    """The least ratio for each class of CPU, and for any other ISA. None only reports."""

    vnni: float | None = None
    avx2: float | None = None
    other: float | None = None
    at_most: float | None = None

    @classmethod
    def everywhere(cls, least: float, at_most: float | None = None) -> "Target":
        return cls(least, least, least, at_most)

    def judge(self, isa: str, ratio: float) -> str:
        least = self.avx2 if isa == "avx2" else self.other
        least = self.vnni if dnn.Isa(isa).includes("avx512_core_vnni") else least
        if least is None:
            return ""
        if self.at_most is None:
            return f"{least:.2f} {verdict(ratio >= least)}"
        return f"{least:.2f} to {self.at_most:.2f} {verdict(least <= ratio <= self.at_most)}"
