"""`pyonednn bench`: checks and times products that are stated as for oneDNN's benchdnn."""

import argparse
import json
from collections import Counter
from typing import Any

from pyonednn.base.errors import Error, InvalidArguments, Unimplemented
from pyonednn.benchdnn.batch import Job, read_jobs
from pyonednn.cli import timing, trial
from pyonednn.cli.terminal import progress, safe_lines
from pyonednn.values.engine import Engine

SUMMARY = "time or check convolutions and matmuls, stated as for oneDNN's benchdnn"

_HELP = """\
An option of these holds for all later descriptors; a,b tries both, and no value is the default:
  --mode=P|C|CP       performance (default), correctness against the reference, or both
  --batch=FILE        read options and descriptors from a file
  --conv --deconv --matmul  the driver; a matmul's descriptor is as 12x128x64:12x64x128
  --reset             restore the default of each option below
  --dir=              FWD_B (default; f32 bias), FWD_D, FWD_I, BWD_D, BWD_W or BWD_WB
  --dt= --bia-dt=     f32 (default), bf16, u8:s8:u8 (SRC:WEI:DST), ...; the bias's type
  --bia_mask=         the dims of dst that a matmul's bias has: 2 (default)
  --stag= --wtag= --dtag=   any (default), axb, abx, nChw16c, ..., or strides as 192x1x24x3
  --strides=          SRC:WEI:DST, each empty or as 192x1x24x3, in place of the tags
  --alg=              direct (default), wino, wino_8bit or auto
  --mb=N              replace each descriptor's batch
  --match=REGEX       keep only the problems that match, as benchdnn prints them
  --skip-impl= --impl=      skip problems whose implementation's name has, or lacks, one of these
  --attr-scales=      src:common:0.5+wei:per_oc+dst:common
  --attr-zero-points= src:common:3+dst:per_dim_1
  --attr-post-ops=    sum:0.5+relu+add:f32:per_oc+prelu:per_oc+depthwise_scale_shift
  --attr-round-mode=  nearest (default) or down
  --attr-scratchpad=  library (default) or user

example:
  pyonednn bench --mode=CP --dt=u8:s8:u8 --alg=direct,wino mb1ic64ih56oc64oh56kh3ph1
"""

Record = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION | DESCRIPTOR]..."
    parser.epilog = _HELP
    parser.add_argument(
        "--seconds",
        type=timing.duration,
        default=0.2,
        metavar="S",
        help="time spent timing each problem (default: %(default)s)",
    )


def execute(options: argparse.Namespace, engine: Engine) -> int:
    jobs = read_jobs(options.problems)
    if not jobs:
        raise InvalidArguments("no problem is given or matched, such as mb1ic64ih56oc64oh56kh3ph1")
    records = []
    for done, job in enumerate(jobs):
        with progress(done, len(jobs), str(job.case.shape)):
            records.append(_run_job(job, engine, options.seconds))
        if not options.json:
            print(_describe(records[-1]), flush=True)

    counts = Counter(record["status"] for record in records)
    total_ms = sum(record.get("median_ms", 0) for record in records)
    if options.json:
        machine = {"cpu": engine.cpu.name, "isa": engine.isa, "threads": engine.threads}
        summary = {"counts": counts, "total_ms": total_ms, "results": records}
        print(json.dumps(machine | summary, indent=2))
    else:
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        total = f"; {total_ms:.4g} ms in all" if total_ms else ""
        print(f"{tally}{total}; {engine.isa}; threads: {engine.threads}")
    return int(counts["failed"] + counts["invalid"] > 0 or counts["skipped"] == len(jobs))


def _run_job(job: Job, engine: Engine, seconds: float) -> Record:
    """One problem that cannot run does not stop the others."""
    case = job.case
    record: Record = {"problem": str(job), "name": case.shape.name}
    # Once its tensors are described, a problem is well stated, and any refusal is a limit of ours.
    keywords = None
    try:
        if job.lacks:
            raise Unimplemented("; ".join(lack.reason for lack in job.lacks))
        keywords = case.keywords()
        primitive = trial.create(case, engine)
        record["implementation"] = primitive.pd.impl_info
        job.implementations.require(primitive.pd.impl_info)
        if job.check and (fault := trial.find_fault(case, primitive)):
            return record | {"status": "failed", "reason": fault}
        if job.time:
            measured = trial.measure(case, primitive, seconds)
            record |= measured._asdict()
            record["gops"] = 1e-6 * case.shape.operations / measured.median_ms
    except (Error, MemoryError) as error:
        is_slip = keywords is None and isinstance(error, InvalidArguments)
        return record | {"status": "invalid" if is_slip else "skipped", "reason": str(error)}
    return record | {"status": "passed" if job.check else "timed"}


def _describe(record: Record) -> str:
    line = f"{record['status']:8}"
    if "median_ms" in record:
        line += f"{record['median_ms']:9.4f} ms {record['gops']:7.1f} GOPS  "
    line += f"{record.get('implementation', ''):16} {record['problem']}"
    return "\n        ".join(safe_lines(f"{line}\n{record.get('reason', '')}"))
