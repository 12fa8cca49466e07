import subprocess
import sys
import time
import warnings
from shlex import split

import pytest
from conftest import ROOT
from test_wordorder_study import files, journal_lines

from hf_synlm import InputWarning, run_study
from hf_synlm.studies import executors
from hf_synlm.studies.memory.study import MemoryStudy

LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp://"}
ONE_JOB = {"height": 3, "sentences": 20, "grammars": "000", "windows": 2, "mem": 2}
SLOW_MODEL = """
import time, hf_synlm

def fit(train):
    time.sleep(0.02)
    return lambda words: 9 * len(words) + len(words[0])

hf_synlm.register_model("slow", fit)
"""
pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def cluster(tmp_path):
    """A scheduler on loopback, and two worker processes in a folder of their own."""
    import distributed

    home = tmp_path / "cluster"
    home.mkdir()
    with distributed.LocalCluster(n_workers=0, **LOCAL) as scheduler:
        address = scheduler.scheduler_address
        command = [sys.executable, "-m", "dask", "worker", address, "--nthreads", "1", "--no-nanny"]
        command += split("--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0")
        workers = [subprocess.Popen(command, cwd=home) for _ in range(2)]
        try:
            with distributed.Client(address, timeout=90, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=90)
            yield address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_cluster_survives_a_lost_worker_and_a_lost_client(
    cluster, synlm, tmp_path, write, monkeypatch
):
    address, workers = cluster
    monkeypatch.chdir(tmp_path)  # the workers are elsewhere, so they cannot read these two files
    write("mine.yaml", "base: sixorders\n")
    write("slow.py", SLOW_MODEL)
    flags = split("wordorder --grammar mine.yaml --plugins slow.py --models 3gram,slow")
    flags += split("--sentences 20 --folds 0,1,2,3,4,5")
    total = 2 * 6 * 6  # models, orders and folds
    memory = ["memory", "--height", 4, "--sentences", 50, "--grammars", "010"]
    out = tmp_path / "remote"
    remote = [*flags, "--out", out, "--scheduler", address]
    # These go first, or each worker would compile the kernels too.
    synlm(*flags, "--out", tmp_path / "local", "--jobs", 1)
    local_memory = synlm(*memory, "--out", "m2", "--jobs", 1)

    def wait_for(lines):
        while journal_lines(out) < lines:
            assert client.poll() is None
            time.sleep(0.02)

    client = subprocess.Popen([sys.executable, "-m", "hf_synlm", *remote])
    try:
        wait_for(5)
        workers[0].kill()
        wait_for(journal_lines(out) + 15)
    finally:
        client.kill()
        client.wait()
    kept = journal_lines(out)
    assert 20 <= kept < total
    assert f"lacks {total - kept} results" in synlm.run(*remote).err
    assert files(out) == files(tmp_path / "local")
    assert synlm(*memory, "--out", "m1", "--scheduler", address) == local_memory


def test_the_slurm_launcher_writes_a_job_script():
    import psutil

    loopback = next(
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(item.address == "127.0.0.1" for item in addresses)
    )
    command = [sys.executable, ROOT / "run_scripts/slurm.py", "--interface", loopback]
    command += ["--gpu", "--show", "--", "wordorder"]
    script = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "#SBATCH --gres=gpu:1" in script
    assert "tcp://127.0.0.1:" in script
    assert "--lifetime 12960s" in script


def test_a_run_says_when_it_has_no_workers_and_goes_on_when_one_comes(tmp_path, monkeypatch):
    import distributed

    monkeypatch.setattr(executors, "PATIENCE_SECONDS", 0.05)
    with (
        distributed.LocalCluster(n_workers=0, threads_per_worker=1, **LOCAL) as idle,
        warnings.catch_warnings(),
    ):
        heard = []
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = lambda message, *place: heard.append(str(message)) or idle.scale(1)
        tables = run_study("memory", tmp_path, scheduler=idle.scheduler_address, **ONE_JOB)
    assert len(tables["kl"]) == 1
    assert "has no workers" in heard[0]


@pytest.mark.parametrize(("retirements", "warns"), [(2, False), (3, True)])
def test_a_run_says_when_a_job_keeps_outliving_its_workers(
    tmp_path, monkeypatch, recwarn, retirements, warns
):
    import distributed

    retired, work = [], MemoryStudy.work

    def outlive_the_first_workers(*arguments):
        if len(retired) == retirements:
            time.sleep(0.5)  # long enough for the run to look for the cause
        else:
            time.sleep(0.1)  # long enough for the scheduler to hear of this start
            worker = distributed.get_worker()
            retired.append(worker)
            worker.loop.add_callback(worker.close_gracefully)
            while worker.status not in (distributed.Status.closing, distributed.Status.closed):
                time.sleep(0.01)
        return work(*arguments)

    monkeypatch.setattr(executors, "PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(MemoryStudy, "work", outlive_the_first_workers)
    with distributed.LocalCluster(n_workers=4, threads_per_worker=1, **LOCAL) as cluster:
        tables = run_study("memory", tmp_path, scheduler=cluster.scheduler_address, **ONE_JOB)
    assert len(tables["kl"]) == 1
    assert any("started 4 times" in str(warning.message) for warning in recwarn) == warns
