"""A first run says once that it is compiling, and its processes share the work."""

import os
import subprocess
import sys

import pytest

from hf_synlm.compiler import NOTICE, NOTICE_WITHOUT_CACHE

KERNELS = """
from typing import NamedTuple
from hf_synlm.arrays import in_place, subroutine

class Pair(NamedTuple):
    left: int
    right: int

@subroutine
def scaled(value, factor):
    return value * factor

@in_place
def total(pair):
    return scaled(pair.left, 2) + scaled(pair.right, 3)
"""
# Each worker waits for the other, so both find the cache empty.
WORKERS = """
import os, pathlib, time
from joblib.externals.loky import ProcessPoolExecutor

def work(name):
    import kernels
    kernels.total.targetctx.refresh()
    pathlib.Path(f"{os.getppid()}-{name}").touch()
    while len(list(pathlib.Path().glob(f"{os.getppid()}-*"))) < 2:
        time.sleep(0.01)
    return kernels.total(kernels.Pair(1, 1)), len(kernels.total.stats.cache_misses)

print(sorted(ProcessPoolExecutor(2).map(work, "ab")))
"""
ALONE = (
    "import kernels; "
    "print(kernels.total(kernels.Pair(1, 1)), len(kernels.scaled.signatures), kernels.scaled(2, 4))"
)


@pytest.fixture
def run(write, tmp_path):
    write("kernels.py", KERNELS)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": path}

    def printed(script):
        done = subprocess.run(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip(), done.stderr.strip()

    return printed


def test_one_worker_compiles_and_says_so_and_a_later_run_is_silent(run, write):
    assert run(WORKERS) == ("[(5, 0), (5, 1)]", NOTICE)
    assert run(ALONE) == ("5 0 8", "")
    # An upgrade leaves an index that names a class which is gone. Two constants are one signature.
    write("kernels.py", KERNELS.replace("Pair", "Couple"))
    assert run(ALONE.replace("Pair", "Couple")) == ("5 1 8", NOTICE)


def test_kernels_run_where_no_cache_can_be_written(run):
    script = f"import numba; numba.config.CACHE_LOCATOR_CLASSES = 'ZipCacheLocator'; {ALONE}"
    assert run(script) == ("5 1 8", NOTICE_WITHOUT_CACHE)
