"""Normalizations, functions, Einsum and STFT: their values, and that they run on primitives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.helper import np_dtype_to_tensor_dtype

import pyonednn as dnn
from support.onnx_models import Net, as_written, images, steps
from support.tensors import assert_same_bits

X = images(2, 6, 5, 7)


def run_natively(model, **feeds):
    session = dnn.onnx.Session(model)
    assert not [step for step in steps(session, **feeds) if step[1] in ("numpy", "onnx.reference")]
    return session.run(None, feeds)[0]


FORMS = [
    *((name, 21, [], {}) for name in ("Sin", "Cos", "Tan", "Atan", "Mish", "Selu")),
    *((name, 21, [], {}) for name in ("Softplus", "Softsign", "MeanVarianceNormalization")),
    ("LpNormalization", 21, [], {"axis": 1}),
    ("LpNormalization", 21, [], {"p": 1}),
    ("InstanceNormalization", 21, images(2, 6), {"epsilon": 0.1}),
    ("GroupNormalization", 21, images(2, 6), {"num_groups": 2}),
]
# ONNX's schemas give the first no other type, and have withdrawn the second.
FORMS_OF_F32 = [
    ("Celu", 21, [], {"alpha": 0.7}),
    ("GroupNormalization", 18, images(2, 3), {"num_groups": 3}),
]


def each_of(forms):
    return pytest.mark.parametrize(("operator", "opset", "inputs", "attributes"), forms)


def in_type(dtype, operator, opset, inputs, attributes):
    n = Net(X.shape, dtype, opset=opset)
    constants = [n.Cast(value, to=np_dtype_to_tensor_dtype(np.dtype(dtype))) for value in inputs]
    model = n.model(getattr(n, operator)(n.x, *constants, **attributes), dtype=dtype)
    return dnn.onnx.Session(model).run(None, {"x": X.astype(np.float16).astype(dtype)})[0]


@each_of(FORMS + FORMS_OF_F32)
def test_an_operator_matches_onnx_runtime(operator, opset, inputs, attributes):
    n = Net(("N", 6, "H", "W"), opset=opset)
    model = n.model(getattr(n, operator)(n.x, *inputs, **attributes))
    np.testing.assert_allclose(run_natively(model, x=X), as_written(model, x=X)[0], 1e-5, 2e-6)


@each_of(FORMS)
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
@pytest.mark.filterwarnings("ignore::pyonednn.ReproducibilityWarning")
def test_other_floats_run_another_way(operator, opset, inputs, attributes, dtype):
    got, in_f32 = (in_type(t, operator, opset, inputs, attributes) for t in (dtype, np.float32))
    np.testing.assert_allclose(got, in_f32.astype(dtype), 4e-3, 4e-3, strict=True)


@each_of(FORMS_OF_F32)
def test_other_floats_are_refused_where_onnx_has_none(operator, opset, inputs, attributes):
    with pytest.raises(dnn.InvalidArguments, match=r"unsupported type|deprecated"):
        in_type(np.float64, operator, opset, inputs, attributes)


def test_a_vector_of_zeros_stays_so():
    n, x = Net((2, 2)), np.float32([[0, 0], [0, -4]])
    assert run_natively(n.model(n.LpNormalization(n.x)), x=x).tolist() == [[0, 0], [0, -1]]


@np.errstate(all="ignore")
def test_a_tensor_of_exponents_gives_rounded_powers():
    specials = [0, -0.0, 1, -1, 2, -3, 0.5, np.inf, -np.inf, np.nan, 1e-40, 3e38]
    x = np.float32([*specials, *20 * images(200)])
    n = Net(x.shape)
    session = dnn.onnx.Session(n.model(n.Pow(n.x, x[:, None])))
    base, exponent = (a.astype(float) for a in np.broadcast_arrays(x, x[:, None]))
    assert_same_bits(session.run(None, {"x": x})[0], np.power(base, exponent).astype(np.float32))


def einsum(equation, *arrays):
    n = Net(arrays[0].shape)
    feeds = {"x": arrays[0]} | {n.input(f"y{i}", a.shape): a for i, a in enumerate(arrays[1:])}
    return run_natively(n.model(n.Einsum(*feeds, equation=equation)), **feeds)


@given(st.data())
def test_any_einsum_without_a_diagonal(data):
    sizes = dict(zip("abcdE", data.draw(st.permutations((1, 2, 3, 4, 5))), strict=True))
    term = st.lists(st.sampled_from(list(sizes)), max_size=4, unique=True).map("".join)
    terms = data.draw(st.lists(term, min_size=1, max_size=3))
    letters = data.draw(st.permutations(sorted(set("".join(terms)))))
    output = "->" + "".join(letters[: data.draw(st.integers(0, len(letters)))])
    equation = ",".join(terms) + data.draw(st.sampled_from((output, output, " ")))
    arrays = [images(*map(sizes.get, term), seed=i).round() for i, term in enumerate(terms)]
    arrays = list(map(np.asarray, arrays))
    np.testing.assert_array_equal(
        einsum(equation, *arrays), np.einsum(equation, *arrays), strict=True
    )


@pytest.mark.parametrize("equation", ["...ij,...jk->...ik", "...ij, ...jk", "a...j,...jk->k...a"])
def test_an_ellipsis_broadcasts(equation):
    x, y = images(2, 1, 3, 4).round(), images(3, 4, 5).round()
    np.testing.assert_array_equal(einsum(equation, x, y), np.einsum(equation, x, y), strict=True)


@pytest.mark.parametrize("equation", ["ij,jk", "i1", "ijk", "ij->k", "ij->ii"])
def test_a_wrong_equation_is_refused(equation):
    with pytest.raises(dnn.InvalidArguments, match=r"equation|term"):
        einsum(equation, images(2, 3))


@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (1, 0), (2, 0)])
@pytest.mark.parametrize(("length", "step"), [(20, 5), (7, 9), (400, 160)])
@pytest.mark.parametrize("has_window", [False, True])
def test_stft(parts, onesided, length, step, has_window):
    n, window = Net(("N", "L", parts)), np.hanning(length) if has_window else 1
    model = n.model(n.STFT(n.x, step, window if has_window else "", length, onesided=onesided))
    x = images(2, 1003, parts)
    signal = x @ np.array([1, 1j])[:parts]
    frames = np.lib.stride_tricks.sliding_window_view(signal, length, 1)[:, ::step]
    spectra = np.fft.fft(frames * window)[..., : length // 2 + 1 if onesided else length]
    expected = np.stack((spectra.real, spectra.imag), -1)
    np.testing.assert_allclose(run_natively(model, x=x), expected, 0, 1e-4)
