"""`pyonednn bench` and `pyonednn info`."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.benchdnn.batch import read_jobs
from pyonednn.cli import data, main, trial

SMALL = "mb1ic16oc24ih6oh6kh3"
SCALES = "--attr-scales=src:common+wei:per_oc+dst:common"
ZERO_POINTS = "--attr-zero-points=src:common:2+dst:per_dim_1"


def bench(capsys, line):
    status = main(["bench", "--json", "--seconds=0", *line.split()])
    return status, json.loads(capsys.readouterr().out)["results"]


@pytest.mark.parametrize(
    "line",
    [
        f"--dt=f32,bf16,u8:s8:u8,s8:s8:s32 --stag=any,abx,aBx8b --wtag=any,xba {SMALL}",
        f"--dt=u8:s8:s8 --alg=wino,wino_8bit,auto {SCALES} {SMALL}",
        f"--dt=u8:s8:u8,u8:s8:f32 --alg=wino_8bit {SMALL}",
        f"--dt=u8:s8:u8 --attr-scales=wei:common:0.25 {ZERO_POINTS} {SMALL}",
        f"--dt=f32,u8:s8:u8 --attr-post-ops=sum:0.5+add:s8:per_oc+prelu:per_oc {SMALL}",
        f"--dt=f32,u8:s8:u8 --attr-post-ops=swish:1,gelu_erf {SCALES} {SMALL}",
        f"--attr-post-ops=depthwise_scale_shift --attr-scratchpad=user --stag=0x1x0x16 {SMALL}",
        "--dir=BWD_D,BWD_W,BWD_WB --dt=f32,bf16 mb3ic16oc24ih6kh1sh2",
        "--dir=BWD_D,BWD_WB g2mb3ic16oc24ih6kh3sh2ph1",
        "--deconv --dt=f32,u8:s8:u8 --stag=any,abx mb1ic16oc24ih5kh4sh2ph1 ic3oc4iw5ow13kw2sw2pw0",
        f"--deconv --dt=u8:s8:u8 {SCALES} {ZERO_POINTS} --attr-post-ops=sum g2ic8oc8ih4kh3sh2",
        "--matmul --dt=f32,bf16,u8:s8:u8 --wtag=any,ba --bia-dt=undef,f32 5x19:19x33",
        f"--matmul --dt=s8:s8:s8 {SCALES} --bia_dt=f32 --bia_mask=4,6 2x5x19:1x19x7:2x5x7_nx",
    ],
)
def test_generated_code_passes_the_check(capsys, line):
    status, results = bench(capsys, f"--mode=C {line}")
    assert [result.get("reason") for result in results] == [None] * len(results)
    assert {result["status"] for result in results} == {"passed"}
    assert not any("reference" in result["implementation"] for result in results)
    assert status == 0


@pytest.mark.parametrize(
    ("line", "dims"),
    [
        ("--deconv mb1ic4ih5oc6kh4sh2ph1", [(1, 4, 5, 5), (6, 4, 4, 4), (6,), (1, 6, 10, 10)]),
        ("--deconv --dir=FWD_I g2ic4oc6iw5ow9kw3sw2", [(2, 4, 5), (2, 3, 2, 3), (2, 6, 9)]),
        ("--matmul --reset 1x5x9:3x9x7", [(1, 5, 9), (3, 9, 7), (3, 5, 7)]),
        ("--bia-dt=f32 --matmul 5x9:9x7", [(5, 9), (9, 7), (1, 7), (5, 7)]),
    ],
)
def test_a_driver_reads_its_descriptor_and_writes_it_again(line, dims):
    (job,) = read_jobs(line.split())
    descs = trial.create(job.case, dnn.Engine()).pd._selection.plan.descs
    assert [desc.dims for desc in descs.values()] == dims
    assert read_jobs(str(job).split()) == [job]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--matmul 5x9:8x7", "one K"),
        ("--matmul 2x5x9:3x9x7", "equal, or 1"),
        ("--matmul 5x9:9x7:5x8", "5x7 as dst's dims"),
        (f"--matmul {SMALL}", "such as 8x64:64x32"),
        ("--matmul --dir=BWD_D 5x9:9x7", "--matmul has no option --dir"),
        ("--matmul --mb=2 5x9:9x7", "--matmul has no option --mb"),
        (f"--bia_mask=1 {SMALL}", "--conv has no option --bia_mask"),
    ],
)
def test_a_slip_for_a_driver_is_named(line, message):
    with pytest.raises(dnn.InvalidArguments, match=message):
        read_jobs(line.split())


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f"--deconv --dir=BWD_D {SMALL}", "no backward direction"),
        (f"--deconv --alg=deconvolution_wino {SMALL}", "no wino in a deconvolution"),
        ("--matmul --attr-scales=wei:per_ocic:f32:4x1 5x8:8x7", "no groups"),
    ],
)
def test_what_a_driver_lacks_is_skipped(capsys, line, reason):
    _, (result,) = bench(capsys, line)
    assert result["status"] == "skipped"
    assert reason in result["reason"]


@pytest.mark.parametrize(("types", "error"), [("u8:s8:u8", 1), ("f32", 1e-3), ("bf16", 0.125)])
def test_one_wrong_value_fails_the_check(capsys, monkeypatch, types, error):
    convolution = dnn.reference.convolution

    def off(*arguments, **keywords):
        result = convolution(*arguments, **keywords)
        result[0, 1, 2, 3:4] += result.dtype.type(error)
        return result

    monkeypatch.setattr(dnn.reference, "convolution", off)
    status, (result,) = bench(capsys, f"--mode=C --dt={types} {SMALL}")
    assert (status, result["status"]) == (1, "failed")
    assert result["reason"].startswith("dst: 1 of 864 values differ; at (0, 1, 2, 3)")


def test_the_rough_comparison_tells_noise_from_other_values():
    values = np.random.default_rng(0).standard_normal(1000)
    assert trial.compare_roughly(values + 0.05 * values[::-1], values) is None
    assert "errors sum" in trial.compare_roughly(values[::-1], values)


@pytest.mark.parametrize("scales", ["", "wei:common:0.5", "src:common+wei:per_oc+dst:common"])
def test_the_checked_results_seldom_saturate(scales):
    (job,) = read_jobs(["--dt=u8:s8:s8", f"--attr-scales={scales}", "ic256oc32ih5kh3"])
    pd = trial.create(job.case, dnn.Engine()).pd
    values = data.values_for(job.case, pd._selection.signature, checking=True)
    result = pd._problem.run_reference(pd.attr, **trial._keywords(pd._selection.signature, values))
    assert np.isin(result, (-128, 127)).mean() < 0.25
    assert len(np.unique(result)) > 100


def test_a_timing_has_its_rate(capsys):
    status, (result,) = bench(capsys, f"{SMALL}nfirst")
    assert (status, result["status"], result["name"]) == (0, "timed", "first")
    assert result["gops"] * result["median_ms"] == pytest.approx(2 * 16 * 24 * 36 * 9 / 1e6)


def test_a_problem_that_cannot_run_does_not_stop_the_others(capsys):
    huge = "mb6000ic1000oc1000ih1000kh1 ic1oc4294967311iw1kw1"
    status, results = bench(capsys, f"--alg=wino {SMALL} --reset {huge} --stag=ab, {SMALL}")
    assert [result["status"] for result in results] == ["skipped"] * 3 + ["invalid", "timed"]
    assert status == 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--dt=f8_e5m2:f8_e5m2:f32", "no type f8_e5m2"),
        ("--attr-post-ops=relu+add:f64", "no type f64"),
        ("--attr-post-ops=relu+dw:k3s1p1", "no fused depthwise"),
        ("--attr-scales=attr_post_op_dw_wei:per_oc", "no fused depthwise"),
        ("--attr-scales=wei:per_oc:bf16", "scales are f32"),
        ("--attr-rounding-mode=dst:stochastic", "no stochastic"),
        ("--dir=BWD_D --alg=wino", "no wino"),
        ("--dir=BWD_D --dt=u8:s8:u8", "in a gradient"),
        ("--dt=u8:s8:u8 --attr-zero-points=src:common:-2", "-2"),
        ("--dt=u8:s8:f32 --attr-zero-points=dst:common:1", "only an integer tensor"),
        ("--skip-impl=gemm,dir", "rules out direct:"),
        ("--impl=jit", "rules out direct:"),
    ],
)
def test_what_only_benchdnn_can_run_is_skipped_with_its_reason(capsys, options, reason):
    line = f'--mode=C {options} {SMALL} --reset --skip-impl="ref", {SMALL} --impl=direct {SMALL}'
    status, results = bench(capsys, line)
    assert (status, [r["status"] for r in results]) == (0, ["skipped", "passed", "passed"])
    assert reason in results[0]["reason"]


def test_a_lacking_value_skips_only_its_own_problems(capsys):
    _, results = bench(capsys, f"--dt=f64,f32 {SMALL}")
    assert [result["status"] for result in results] == ["skipped", "timed"]
    assert results[0]["problem"] == f"--dt=f64 {results[1]['problem']}"


def test_a_problems_name_stays_text(capsys):
    assert main(["bench", "--mode=C", f"{SMALL}n\x1b[2J"]) == 0
    assert "n\\x1b[2J\n" in capsys.readouterr().out


def test_a_name_is_escaped_where_the_locale_lacks_its_letters(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["bench", "--mode=C", f"{SMALL}ngröße"]) == 0
    assert rb"ngr\xf6\xdfe" in sys.stdout.buffer.getvalue()


def test_the_bar_is_drawn_only_on_a_terminal(capsys, monkeypatch):
    arguments = ["bench", "--mode=C", SMALL, SMALL]
    assert main(arguments) == 0
    out, err = capsys.readouterr()
    assert (out.splitlines()[-1].split(";")[0], err) == ("2 passed", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    main(arguments)
    assert "[##########..........] 1/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [("bench", "no problem"), ("bench ic1", "oc is missing"), ("info --max-isa=arm", "max_isa")],
)
def test_bad_input_gets_one_line_and_status_2(capsys, line, message):
    assert main(line.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), message in err) == ("", 1, True)


def test_info_follows_the_engine(capsys):
    command = [sys.executable, "-m", "pyonednn", "info", "--json", "--threads=3", "--max-isa=sse41"]
    facts = json.loads(subprocess.check_output(command, cwd=Path(dnn.__file__).parents[1]))
    assert (facts["isa"], facts["threads"]) == ("sse41", 3)
    assert main(["info"]) == 0
    assert " ".join(facts["isas"]) in capsys.readouterr().out
