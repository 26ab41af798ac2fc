"""A wheel and a git URL install into a clean environment, and work on this CPU and on old ones."""

import fcntl
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import onnx
import pytest

import pyonednn as dnn
from pyonednn.base.cpu import Cpu
from support import classifier
from support.engines import vector_isa
from support.samples import SAMPLES

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
LOCK = ROOT / "requirements.lock"
PYTHON = "venv/bin/python"
MAX_WHEEL_BYTES = 3_000_000

needs_qemu = pytest.mark.skipif(
    not shutil.which("qemu-x86_64"), reason="qemu-x86_64 is missing: install Debian's qemu-user"
)


def run(folder, *command, status=0, **variables):
    """Runs outside the checkout, with no path that leads to it and none of our settings."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYONEDNN"))}
    done = subprocess.run(
        command, cwd=folder, env=inherited | variables, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def new_environment(folder):
    """Gives the command that installs into it."""
    run(folder, sys.executable, "-m", "venv", "--without-pip", "venv")
    pip = (sys.executable, "-m", "pip", "--python", PYTHON)
    return (*pip, "install", "--no-compile", "--constraint", LOCK)


def install(folder):
    build = (sys.executable, "-m", "build", "--dependency-constraints-txt", LOCK)
    run(folder, *build, "--outdir", ".", ROOT)  # The wheel from the sdist.
    run(folder, *new_environment(folder), *folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(tmp_path_factory, worker_id):
    """A folder with the sdist, the wheel and its venv. All of xdist's workers share one build."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "installed"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "tried").exists():
            (folder / "tried").touch()
            install(folder)
    assert (folder / "venv/bin/pyonednn").exists(), "it failed to install in another worker"
    return folder


def test_the_sdist_holds_xbyak_and_no_binary(installed):
    with tarfile.open(*installed.glob("*.tar.gz")) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    staged = ("COPYRIGHT", "xbyak/xbyak.h", "xbyak/xbyak_mnemonic.h", "xbyak/xbyak_util.h")
    assert names >= {f"third_party/xbyak/staged/{name}" for name in staged}
    assert not [name for name in names if name.endswith((".so", ".o", ".pyc"))]


def test_the_wheel_is_small_and_complete(installed):
    (path,) = installed.glob("*.whl")
    assert path.stat().st_size < MAX_WHEEL_BYTES
    with zipfile.ZipFile(path) as wheel:
        names = set(wheel.namelist())
        (metadata,) = {name.partition("/")[0] for name in names} - {"pyonednn"}
        licence = wheel.read(f"{metadata}/licenses/xbyak/COPYRIGHT").decode()
    assert "mitsunari shigeo" in licence.lower()
    assert "Redistribution and use" in licence
    (extension,) = [name for name in names if name.endswith(".so")]
    sources = {str(file.relative_to(ROOT)) for file in ROOT.glob("pyonednn/**/*.py")}
    package = {name for name in names if name.startswith("pyonednn/") and name[-1] != "/"}
    assert package == sources | {extension, "pyonednn/_native.pyi", "pyonednn/py.typed"}


def test_a_resnet_layer_runs(installed):
    printed = run(installed, PYTHON, ROOT / "examples/resnet_layer.py")
    assert re.search(r"implementation: (direct|winograd):", printed)
    assert "outputs equal the reference" in printed


def test_the_command_runs(installed):
    info = json.loads(run(installed, "venv/bin/pyonednn", "info", "--json"))
    assert info["cpu"] == Cpu.host().name
    problem = ("--mode=C", "--dt=u8:s8:u8", "--alg=direct", "mb1ic8ih9oc8kh3")
    report = json.loads(run(installed, "venv/bin/pyonednn", "bench", "--json", *problem))
    (result,) = report["results"]
    assert result["status"] == "passed"
    assert result["implementation"].startswith("direct:")


def test_a_model_without_the_onnx_extra_gets_advice(installed):
    message = run(installed, "venv/bin/pyonednn", "run", "model.onnx", status=2)
    assert re.search("install.*onnx", message)


def test_it_installs_from_a_git_url(tmp_path):
    """From a commit of the files as they are now, which holds neither Xbyak nor a built file."""
    repository = tmp_path / "repository"
    git = ("git", "--git-dir", repository, "--work-tree", ROOT)
    run(tmp_path, "git", "init", "--bare", repository)
    run(ROOT, *git, "add", "--all")
    run(ROOT, *git, "-c", "user.name=test", "-c", "user.email=", "commit", "--message", "Test")
    pip = new_environment(tmp_path)
    # Older pips refuse a named requirement whose URL has no host.
    url = f"pyonednn[onnx] @ git+file://localhost{repository}"
    run(tmp_path, *pip, url, PIP_CONSTRAINT=str(LOCK), PIP_BUILD_CONSTRAINT=str(LOCK))
    onnx.save(classifier.model(), tmp_path / "model.onnx")
    command = ("run", "model.onnx", "--json", "--profile", "--seconds", "0")
    steps = json.loads(run(tmp_path, "venv/bin/pyonednn", *command))["profile"]
    assert f"direct:{vector_isa(dnn.Engine())}" in {step["implementation"] for step in steps}


def test_a_users_mypy_sees_the_types(installed):
    shutil.copy(HERE / "typed_program.py", installed)
    mypy = (sys.executable, "-m", "mypy", "--strict", "--python-executable", PYTHON)
    assert run(installed, *mypy, "typed_program.py").startswith("Success")


@needs_qemu
@pytest.mark.parametrize(("cpu", "isa"), [("Nehalem", "sse41"), ("SandyBridge", "avx")])
def test_primitives_pickled_here_run_on_an_old_cpu(installed, tmp_path, cpu, isa):
    pickled = tmp_path / "primitives.pickle"
    primitives = {name: s.primitive() for name, s in SAMPLES.items()}
    # The reference runs here: it calls NumPy's BLAS, which the environment may tie to this CPU.
    answers = {name: s.oracle() for name, s in SAMPLES.items()}
    pickled.write_bytes(pickle.dumps((primitives, answers)))
    run(tmp_path, "c++", "-shared", "-fPIC", HERE / "plain_dot.cpp", "-o", "plain_dot.so")
    qemu = ("qemu-x86_64", "-cpu", cpu, "-E", f"LD_PRELOAD={tmp_path / 'plain_dot.so'}")
    command = (*qemu, PYTHON, HERE / "smoke.py", pickled)
    report = json.loads(run(installed, *command, PYTHONPATH=str(ROOT / "tests")))
    assert Path(report["package"]).is_relative_to(installed)
    assert report["isa"] == isa
    assert report["ran"] == {name: f"{s.implementation}:{isa}" for name, s in SAMPLES.items()}


@needs_qemu
def test_the_extension_loads_on_a_cpu_without_sse41(installed):
    """Only the extension: NumPy's wheels, from 2.4 on, need all that a Nehalem has."""
    program = "from pyonednn import _native; print(_native.detect_cpu().features)"
    assert run(installed, "qemu-x86_64", "-cpu", "Opteron_G1", PYTHON, "-c", program) == "0\n"
