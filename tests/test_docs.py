"""The manual: its samples run, what it points at exists, and it names the whole API."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import pyonednn as dnn

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEEDS_NETWORK_OR_BUILD = re.compile(r"\b(make|pip|pytest|benchmarks|classify_photo)\b")
# The commands as an installation would provide them.
SHELL_PRELUDE = 'python() { "$PYTHON" "$@"; }; pyonednn() { python -m pyonednn "$@"; }; '
PROGRAM = """
import numpy as np, pyonednn as dnn
dnn.conv(np.ones((1, 8, 6, 6), np.uint8), np.ones((4, 8, 3, 3), np.int8))
"""
# Takes the place of the hub's client, with a model that has MiniLM's inputs.
HUB = """
import onnx

def hf_hub_download(repository, name):
    onnx.save(onnx.parser.parse_model('''
        <ir_version: 10, opset_import: ["" : 17]>
        tokens (int64[n, t] input_ids, int64[n, t] attention_mask, int64[n, t] token_type_ids)
        => (int64[n, t] y) { y = Max(input_ids, attention_mask, token_type_ids) }
    '''), "model.onnx")
    return "model.onnx"
"""


def blocks(page, language):
    return [match for match in FENCED.finditer(page.read_text()) if match[1] == language]


def prose(page):
    return FENCED.sub("", page.read_text())


def shell_lines(page):
    return "".join(block[2] for block in blocks(page, "sh")).replace("\\\n", "").splitlines()


def runnable_commands(page):
    lines = (line.strip() for line in shell_lines(page))
    commands = (line for line in lines if line and not line.startswith("#"))
    return [command for command in commands if not NEEDS_NETWORK_OR_BUILD.search(command)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def each_page(having=lambda page: True):
    return pytest.mark.parametrize("page", list(filter(having, PAGES)), ids=lambda page: page.name)


def run(folder, *command):
    variables = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, f"{command[-1]}\n{result.stdout}{result.stderr}"


def provide_files(folder, command):
    """What the shell samples suppose that the reader has. The model takes the inputs named."""
    (folder / "program.py").write_text(PROGRAM)
    (folder / "shapes_resnet_50").write_text("mb1ic64ih7oc64oh7kh3ph1")
    for name in ("image", "a", "b"):
        np.save(folder / name, np.ones((1, 8), np.float32))
    inputs = re.findall(r"(\w+)=\w+\.npy", command) or ["image"]
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 17]>
        total ({", ".join(f"float[1, 8] {name}" for name in inputs)}) => (float[1, 8] y)
        {{ y = Add({inputs[0]}, {inputs[-1]}) }}
    """)
    onnx.save(model, folder / "model.onnx")


@each_page(lambda page: blocks(page, "python"))
def test_python_samples_run(page, tmp_path):
    script = ""
    for block in blocks(page, "python"):
        # Blank lines keep the page's line numbers in a traceback.
        first_line = block.string.count("\n", 0, block.start(2))
        script += "\n" * (first_line - script.count("\n")) + block[2]
    (tmp_path / "samples.py").write_text(script)
    (tmp_path / "huggingface_hub.py").write_text(HUB)
    run(tmp_path, sys.executable, "-W", "error", "samples.py")


@each_page(runnable_commands)
def test_shell_samples_run(page, tmp_path):
    for command in runnable_commands(page):
        provide_files(tmp_path, command)
        run(tmp_path, "bash", "-e", "-o", "pipefail", "-c", SHELL_PRELUDE + command)


@each_page()
def test_every_sample_has_a_known_language(page):
    """A block marked `py` or `bash` would never run."""
    assert {match[1] for match in FENCED.finditer(page.read_text())} <= {"python", "sh", "text"}


@each_page()
def test_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link)] == []


@each_page()
def test_source_paths_exist(page):
    paths = re.findall(r"`((?:src|pyonednn|tests|examples|benchmarks)/[\w./]*)`", prose(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


@each_page()
def test_make_targets_exist(page):
    targets = re.search(r"^\.PHONY:(.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()
    text = "\n".join([*re.findall(r"`([^`\n]+)`", prose(page)), *shell_lines(page)])
    assert set(re.findall(r"^make ([a-z-]+)", text, re.MULTILINE)) <= set(targets)


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[[^]]+\]\((docs/[^)]+)\)", prose(PAGES[0]), re.MULTILINE)
    assert sorted(ROOT / path for path in listed) == PAGES[1:]


def test_the_api_page_names_everything_public():
    named = set(re.findall(r"`(\w+)", prose(ROOT / "docs/api.md")))
    assert {*dnn.__all__, *dnn.reference.__all__, *dnn.Isa, *dnn.DataType} - named == set()
