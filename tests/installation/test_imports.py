"""Importing is quick because a program loads only the modules that it uses."""

import shutil
import subprocess
import sys

import pytest

import pyonednn as dnn

CONVOLVE = """
x = numpy.ones((1, 8, 5, 5), numpy.{0})
desc = dnn.MemoryDesc.of(x)
pd = dnn.ConvolutionForward.PrimitiveDesc(src=desc, weights=desc, dst=x.dtype)
dnn.ConvolutionForward(pd).execute(src=x, weights=x)
"""


def imported_by(program):
    """The modules that a fresh interpreter loads for `program`, beyond NumPy's."""
    lines = [
        "import sys, numpy.random",
        "before = set(sys.modules)",
        "import pyonednn as dnn",
        program,
        "print(*set(sys.modules) - before, file=sys.stderr)",
    ]
    done = subprocess.run([sys.executable, "-c", "\n".join(lines)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def third_party(modules):
    packages = {name.split(".")[0] for name in modules}
    return packages - sys.stdlib_module_names - {"numpy", "pyonednn"}


def test_the_import_loads_one_module():
    assert imported_by("") == {"pyonednn"}


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_convolution_loads_no_other_primitive_or_library(dtype):
    modules = imported_by(CONVOLVE.format(dtype))
    assert third_party(modules) == set()
    assert "pyonednn.primitives.convolution.direct" in modules
    others = ["benchdnn", "cli", "functional", "onnx"]
    others += [f"primitives.{name}" for name in ("matmul", "pooling", "prelu", "rows")]
    assert not modules & {f"pyonednn.{name}" for name in others}


def test_no_public_name_loads_another_library():
    modules = imported_by("from pyonednn import *\nfrom pyonednn.cli import main\nmain(['info'])")
    assert third_party(modules) == set()


def test_ml_dtypes_loads_with_the_first_bf16_array():
    desc = "dnn.MemoryDesc((2,), 'bf16')"
    assert "ml_dtypes" not in imported_by(f"dnn.Memory({desc})")
    assert "ml_dtypes" in imported_by(f"dnn.Memory({desc}).numpy()")


@pytest.mark.parametrize("program", ["import pyonednn as d; d.Engine()", "import pyonednn.onnx"])
def test_a_clone_without_its_extension_says_what_to_do(tmp_path, program):
    unbuilt = shutil.ignore_patterns("_native*")
    shutil.copytree(dnn.__path__[0], tmp_path / "pyonednn", ignore=unbuilt)
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    error = done.stderr.splitlines()[-1]
    assert error.startswith(f"ImportError: pyonednn was imported from {tmp_path}")
    assert "from another folder" in error


def test_every_lazy_name_is_exported_and_resolves():
    pickled_only = {"restore", "BinaryOp", "Depthwise", "Eltwise", "Prelu", "Sum"}
    assert {*dnn._MODULES, "reference"} - pickled_only == set(dnn.__all__)
    assert set(dnn.__all__) <= set(dir(dnn))
    for name in dnn._MODULES:
        found = getattr(dnn, name)
        assert isinstance(found, int) if name.isupper() else found.__name__ == name
    with pytest.raises(AttributeError, match="no attribute 'Convolution'"):
        _ = dnn.Convolution
