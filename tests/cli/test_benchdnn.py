"""benchdnn's language: descriptors, options and batch files."""

import pytest

import pyonednn as dnn
from pyonednn.benchdnn.batch import read_jobs
from pyonednn.benchdnn.shape import Shape

SMALL = "ic4oc6ih5kh3"


def cases(line):
    return [job.case for job in read_jobs(line.split())]


def keywords(line):
    (case,) = cases(line)
    return case.keywords()


@pytest.mark.parametrize(
    ("text", "weights", "dst", "left", "right"),
    [
        ('mb1ic64ih56oc64oh56kh3ph1n"a*3"', (64, 64, 3, 3), (1, 64, 56, 56), (1, 1), (1, 1)),
        ("ic3ih224oc64oh112kh7sh2ph3", (64, 3, 7, 7), (2, 64, 112, 112), (3, 3), (2, 2)),
        ("ic8ih56oc8oh28kh1sh2", (8, 8, 1, 1), (2, 8, 28, 28), (0, 0), (-1, -1)),
        ("g1_ic2oc3_iw9ow9kw3dw1", (1, 3, 2, 3), (2, 3, 9), (2,), (2,)),
        ("g2ic4oc6ih5kh3ph1pw0", (2, 3, 2, 3, 3), (2, 6, 5, 5), (1, 1), (1, 1)),
        ("ic1oc1ih5kh3iw4kw1", (1, 1, 3, 1), (2, 1, 3, 4), (0, 0), (0, 0)),
        ("ic1oc1id4kd2", (1, 1, 2, 2, 2), (2, 1, 3, 3, 3), (0, 0, 0), (0, 0, 0)),
        ("ic1oc1iw2kw3sw2", (1, 1, 3), (2, 1, 1), (0,), (1,)),
    ],
)
def test_a_descriptor_is_completed_as_benchdnn_does(text, weights, dst, left, right):
    shape = Shape.parse(text)
    assert (shape.weights_dims, shape.dst_dims) == (weights, dst)
    assert (shape.geometry["padding_l"], shape.geometry["padding_r"]) == (left, right)
    assert Shape.parse(str(shape)) == shape


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ic4oc4ih8kh3kw1", "needs both iw and kw"),
        ("ic4oc4", "its axes"),
        ("ic4oc4id4kd1iw4kw1", "its axes: got 'dw'"),
        ("ic4ih8kh3", "oc is missing"),
        ("ic4oc4ih8kh3ph-1", "at character 13: got 'ph-1'"),
        ("ic4oc4ih8kh3zz1", "got 'zz1'"),
        ("ic4oc4ih8kh3sh0", "sh: got 0"),
        ("g3ic4oc6ih8kh3", "a multiple of g"),
        ("ic4oc4ih2kh3", "leaves no output"),
        ("--engine=gpu", "--engine is not supported"),
        ("--dt=u8:s8", "--dt: types"),
        ("--dt --reset", "--dt lacks its value"),
        ("--dir=FWD", "--dir: direction"),
        ("--mb=-1", "--mb: got -1"),
        ("--mode=R", "--mode"),
        ("--attr-scales=wei:per_oc:2", "only with the policy common"),
        ("--attr-zero-points=src:common:1.5", "an integer"),
        ("--strides=1x2:abc:", "SRC:WEI:DST"),
        ("--match=(", "a regular expression"),
        ("--attr-rounding-mode=down", "ARG:environment"),
        ("--attr-post-ops=add", "add's type"),
        ("--attr-post-ops=relu:1:2:3:4", r"relu\[:ALPHA"),
        ("--attr-post-ops=sigmoid", "logistic"),
        ("--batch=absent", "no file absent"),
        (f"--mb={'1,' * 1000} --dt={'f32,' * 1000} {SMALL}", "more than 1000000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_slip_is_named(line, message):
    with pytest.raises(dnn.InvalidArguments, match=message):
        cases(line)


def test_options_stick_multiply_and_reset():
    line = f"--mode=C --mb 0,8 --alg=WINO,auto {SMALL} --alg= {SMALL} --reset {SMALL}"
    jobs = read_jobs(line.split())
    assert [(job.case.shape.batch, job.case.algorithm) for job in jobs] == [
        *[(2, "wino"), (2, "auto"), (8, "wino"), (8, "auto")],
        *[(2, "direct"), (8, "direct")],
        (2, "direct"),
    ]
    assert all(job.check and not job.time for job in jobs)


@pytest.mark.parametrize(
    ("options", "name", "dtype"),
    [
        ("--dt=u8:s8:u8", "bias", "f32"),
        ("--dir=FWD_I", "bias", None),
        ("--dir=FWD_D --bia-dt=s32", "bias", "s32"),
        ("--dir=BWD_D --bia-dt=f32", "bias", None),
        ("--dir=BWD_W", "diff_bias", None),
        ("--dir=BWD_WB", "diff_bias", "f32"),
    ],
)
def test_the_direction_decides_the_bias(options, name, dtype):
    assert keywords(f"{options} {SMALL}").get(name) == (dtype and dnn.MemoryDesc((6,), dtype))


def test_attributes_have_benchdnns_masks_and_defaults():
    attr = keywords(
        "--attr-scales=src:common:1e+2+wei:per_oc --attr-zero-points=src:per_dim_1+dst:0:3 "
        "--attr-post-ops=sum:0.5:2:s8+eltwise_linear+binary_add:s8:per_oc+mul:f32:per_tensor:axb"
        f"+prelu:per_dim_01 g2{SMALL}"
    )["attr"]
    chain = dnn.PostOps().sum(0.5, 2, "s8").eltwise("linear", 0, 0)
    chain = chain.binary("add", dnn.MemoryDesc((1, 6, 1, 1), "s8", "any"))
    chain = chain.binary("mul", dnn.MemoryDesc((2, 6, 3, 3), "f32", "nhwc")).prelu(3)
    assert attr == dnn.PrimitiveAttr({"src": 0, "weights": 3}, {"src": 2, "dst": 0}, chain)


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        ("--attr-post-ops=tanh:0:0:2.5", "--attr-post-ops=tanh"),
        ("--attr-scales=src0:common:2:f32+wei:1:f32", "--attr-scales=src:common:2+wei:1"),
        ("--attr-zero-points=src0:common:1:s32", "--attr-zero-points=src:common:1"),
        ("--stag=axb --strides=200x1x40x8::", "--stag=200x1x40x8"),
        ("--strides=:: --attr-rounding-mode=dst:environment", ""),
        ("--allow-enum-tags-only=0 --check-ref-impl=true --attr-fpmath=bf16", ""),
    ],
)
def test_benchdnns_other_spellings_are_read(line, meaning):
    (case,) = cases(f"{line} {SMALL}")
    assert case.keywords() == keywords(f"{meaning} {SMALL}")
    assert cases(str(case)) == [case]


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ('mb2_ic4oc6_ih5kh3n"a"', 'ic4ih5oc6oh3kh3ph0n"a"'),
        ("g2mb1ic4oc6ih9kh3sh2iw5kw1dw1", "g2mb1ic4ih9iw5oc6oh4ow5kh3kw1sh2sw1ph0pw0dh0dw1"),
        ("ic1oc1id4kd2", "ic1id4oc1od3kd2pd0"),
    ],
)
def test_a_pattern_sees_benchdnns_spelling_until_a_reset(text, printed):
    line = f"--dt=f32,bf16 --match=^--dt=bf16\\S*\\s{printed}$ {SMALL} {text} --reset {SMALL}"
    found = [(case.types[0], case.shape) for case in cases(line)]
    assert found == [("bf16", Shape.parse(text)), ("f32", Shape.parse(SMALL))]


@pytest.mark.parametrize(
    "text",
    [
        "--dt=f32,\\\nbf16",
        "--dt=f32, \\\n  bf16",
        "--dt=f32, \\ # A comment\n\n# and another\n \\\nbf16",
        "--dt=f32 \\\n,bf16",
        "--dt= \\\nf32,bf\\\n16",
        "\\\n--dt=f32,bf16 \\\n--mb=0 \\",
    ],
)
def test_a_backslash_continues_a_word(tmp_path, text):
    (tmp_path / "batch").write_text(f"{text}\n{SMALL} \\")
    assert cases(f"--batch={tmp_path / 'batch'}") == cases(f"--dt=f32,bf16 {SMALL}")


def test_batch_files_nest_and_pass_their_options_on(tmp_path):
    (tmp_path / "shapes").write_text(f'{SMALL}n"a#b" # {SMALL}\n--mb=5')
    outer = "\ufeff# --mb=9\r\n--dt=u8:s8:u8,\\\r\n   bf16\t--batch=shapes\r\n"
    (tmp_path / "outer").write_bytes(outer.encode())
    jobs = read_jobs([f"--batch={tmp_path / 'outer'}", "--dt=", SMALL])
    found = [(job.case.types[0], job.case.shape.batch, job.case.shape.name) for job in jobs]
    assert found == [("u8", 2, '"a#b"'), ("bf16", 2, '"a#b"'), ("f32", 5, "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n\n--dt=f65", "batch:3: --dt"),
        (b"--batch=batch", "does it read itself"),
        (SMALL.encode("utf-16"), "as UTF-8 text"),
    ],
)
def test_a_bad_batch_file_is_named(tmp_path, content, message):
    (tmp_path / "batch").write_bytes(content)
    with pytest.raises(dnn.InvalidArguments, match=message):
        read_jobs(["--batch", str(tmp_path / "batch")])
