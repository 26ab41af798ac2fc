"""Compares the plans and the machine code of two trees, on a seeded set of problems and CPUs."""

import argparse
import difflib
import json
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
ASPECTS = ("implementation", "choices", "code", "schedule")

Records = Mapping[str, Mapping[str, Any]]

# The tree's package is imported first, and then this tree's recorder.
_RECORD = """
import json, pathlib, sys, pyonednn
sys.path.insert(0, sys.argv[1])
from benchmarks.replay.recording import record
records = record(int(sys.argv[2]), list(map(pathlib.Path, sys.argv[3:])))
json.dump({name: found._asdict() for name, found in records}, sys.stdout)
"""


def built_tree(revision: str) -> Path:
    """A folder that is built already, or a commit, which is built under build/replay."""
    if Path(revision, "pyonednn", "__init__.py").exists():
        return Path(revision).resolve()
    commit = _output("git", "rev-parse", "--verify", f"{revision}^{{commit}}").strip()
    source = ROOT / "build" / "replay" / commit
    if not (source / "installed").exists():
        source.mkdir(parents=True, exist_ok=True)
        _output("git", "archive", "--output", source / "source.tar", commit)
        _output("tar", "-xf", "source.tar", cwd=source)
        pip = (sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps")
        _output(*pip, "--target", source / "installed", source)
    return source / "installed"


def records_of(tree: Path, count: int, models: list[Path]) -> Records:
    paths = [model.resolve() for model in models]
    records: Records = json.loads(
        _output(sys.executable, "-c", _RECORD, ROOT, str(count), *paths, cwd=tree)
    )
    return records


def differences(old: Records, new: Records, aspects: list[str], match: str) -> Iterator[str]:
    """The differences in `aspects`, then a count of the plans by their weightiest difference."""
    counts: Counter[tuple[str, str]] = Counter()
    for name in filter(re.compile(match).search, old):
        changed = [aspect for aspect in ASPECTS if old[name][aspect] != new[name][aspect]]
        counts[name.split()[0], changed[0] if changed else "nothing"] += 1
        if shown := [aspect for aspect in changed if aspect in aspects]:
            yield name
        for aspect in shown:
            before, after = old[name][aspect], new[name][aspect]
            lines = list(difflib.unified_diff(before, after, n=0, lineterm=""))[2:]
            yield from (f"  {line}" for line in lines if not line.startswith("@@"))
    columns = (*ASPECTS, "nothing")
    yield f"{'plans that differ in':28}" + "".join(f"{column:>16}" for column in columns)
    for kind in dict.fromkeys(kind for kind, _ in counts):
        yield f"{kind:28}" + "".join(f"{counts[kind, column]:16}" for column in columns)


def _output(*command: str | Path, cwd: Path = ROOT) -> str:
    tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": tools}
    done = subprocess.run(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, check=True)
    return done.stdout.decode()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.replay", description=__doc__)
    parser.add_argument("old", help="a commit, or a folder with a built pyonednn")
    parser.add_argument("new", nargs="?", default=str(ROOT), help="likewise; this tree by default")
    parser.add_argument("--count", type=int, default=60, help="problems of each kind")
    parser.add_argument("--model", type=Path, action="append", default=[], help="an ONNX file")
    parser.add_argument("--show", nargs="*", choices=ASPECTS, default=ASPECTS[:2])
    parser.add_argument("--match", default="", help="a regular expression for the problems' names")
    options = parser.parse_args()
    trees = [built_tree(revision) for revision in (options.old, options.new)]
    old, new = (records_of(tree, options.count, options.model) for tree in trees)
    print(*differences(old, new, options.show, options.match), sep="\n")


if __name__ == "__main__":
    main()
