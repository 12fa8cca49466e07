"""What the benchmarks share. Run them on a machine that is doing nothing else."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

# The slow references are those of the tests.
sys.path.append(str(Path(__file__).parents[1] / "tests"))


def parser_for(description):
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def now(device):
    """Return the time, once a GPU has done all that it was given."""
    if device != "cpu":
        import torch

        torch.cuda.synchronize(device)
    return time.perf_counter()


def run_command(*arguments):
    """Run a `synlm` command, and return its seconds and the most bytes that its processes held."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "hf_synlm", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            peak = max(
                peak,
                sum(
                    part.memory_info().rss for part in [process, *process.children(recursive=True)]
                ),
            )
            process.wait(0.3)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - start, peak


def run_study(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        return run_command(*arguments, "--out", folder)


def planned_study(name, **settings):
    """Return a study of fold 0 that writes nothing, and its first job."""
    from hf_synlm.studies.registry import study_named
    from hf_synlm.studies.runner import Runner

    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(study_named(name), Path(folder), None, {"folds": [0]} | settings)
        return runner.study, next(runner.study.jobs(runner.folder, lambda key: False))


def started_training(name, **settings):
    """Return the neural models of a study's first job, before their first update."""
    import torch

    from hf_synlm.models.neural.starting import start_training

    study, job = planned_study(name, **settings)
    work = study.workload(job.task, job.task.languages, job.device)
    torch.manual_seed(work.seeds[0])
    return start_training(work.learners[0].choices, work, 1.0)


def compare(what, ours, peer_name, peer):
    print(
        f"{what}: ours {ours:.4g} s, {peer_name} {peer:.4g} s, {peer / ours:.1f} times faster",
        flush=True,
    )
