import json
import subprocess
import sys
import time
import warnings

import pytest
from conftest import ROOT
from test_wordorder_study import files, journal_lines

from hf_synlm import InputWarning, run_study
from hf_synlm.studies import executors
from hf_synlm.studies.memory.study import MemoryStudy

LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp://"}


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers on loopback, in a folder of their own."""
    home = tmp_path / "cluster"
    home.mkdir()
    dask, address_file = [sys.executable, "-m", "dask"], home / "scheduler.json"
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        address_file,
    ]
    processes = [subprocess.Popen([*dask, "scheduler", "--port", "0", *local], cwd=home)]
    try:
        processes += [
            subprocess.Popen([*dask, "worker", "--nthreads", "1", "--no-nanny", *local], cwd=home)
            for _ in range(2)
        ]
        import distributed

        with distributed.Client(
            scheduler_file=str(address_file), timeout=90, set_as_default=False
        ) as client:
            client.wait_for_workers(2, timeout=90)
        yield json.loads(address_file.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_survives_a_lost_worker_and_a_lost_client(
    cluster, synlm, tmp_path, write, monkeypatch
):
    address, workers = cluster
    monkeypatch.chdir(tmp_path)  # the workers are elsewhere, so they cannot read these two files
    write("mine.yaml", "base: wordorder\n")
    write(
        "slow.py",
        "import time, hf_synlm\nhf_synlm.register_model('slow', lambda train: "
        "time.sleep(0.02) or (lambda words: 9 * len(words) + len(words[0])))\n",
    )
    flags = [
        "wordorder",
        "--grammar",
        "mine.yaml",
        "--plugins",
        "slow.py",
        "--models",
        "3gram,slow",
        "--sentences",
        "50",
        "--comp",
        "L",
        "--folds",
        "0",
    ]
    out, memory = (
        tmp_path / "remote",
        ["memory", "--height", 4, "--sentences", 50, "--grammars", "010"],
    )
    # These go first, or each worker would compile the kernels too.
    synlm(*flags, "--out", tmp_path / "local", "--jobs", 1)
    local_memory = synlm(*memory, "--out", "m2", "--jobs", 1)

    def wait_for(lines):
        while journal_lines(out) < lines:
            assert client.poll() is None
            time.sleep(0.02)

    client = subprocess.Popen(
        [sys.executable, "-m", "hf_synlm", *flags, "--out", out, "--scheduler", address]
    )
    try:
        wait_for(10)
        workers[0].kill()
        wait_for(journal_lines(out) + 30)
    finally:
        client.kill()
        client.wait()
    kept = journal_lines(out)
    assert 40 <= kept < 128
    assert (
        f"lacks {128 - kept} results" in synlm.run(*flags, "--out", out, "--scheduler", address).err
    )
    assert files(out) == files(tmp_path / "local")
    assert synlm(*memory, "--out", "m1", "--scheduler", address) == local_memory


def test_the_slurm_launcher_writes_a_job_script():
    import psutil

    loopback = next(
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(item.address == "127.0.0.1" for item in addresses)
    )
    command = [
        sys.executable,
        ROOT / "run_scripts/slurm.py",
        "--interface",
        loopback,
        "--gpu",
        "--show",
        "--",
        "wordorder",
    ]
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
        settings = {"height": 3, "sentences": 20, "grammars": "000", "windows": 2, "mem": 2}
        assert (
            len(run_study("memory", tmp_path, scheduler=idle.scheduler_address, **settings)["kl"])
            == 1
        )
    assert "has no workers" in heard[0]


@pytest.mark.parametrize(("retirements", "warns"), [(2, False), (3, True)])
def test_a_run_says_when_a_job_keeps_outliving_its_workers(
    tmp_path, monkeypatch, recwarn, retirements, warns
):
    import distributed

    retired, work = [], MemoryStudy.work

    def outlive_the_first_workers(*arguments):
        time.sleep(0.5)
        if len(retired) < retirements:
            worker = distributed.get_worker()
            retired.append(worker)
            worker.loop.add_callback(worker.close_gracefully)
            while worker.status not in (distributed.Status.closing, distributed.Status.closed):
                time.sleep(0.01)
        return work(*arguments)

    monkeypatch.setattr(executors, "PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(MemoryStudy, "work", outlive_the_first_workers)
    with distributed.LocalCluster(n_workers=4, threads_per_worker=1, **LOCAL) as cluster:
        settings = {"height": 3, "sentences": 20, "grammars": "000", "windows": 2, "mem": 2}
        assert (
            len(
                run_study("memory", tmp_path, scheduler=cluster.scheduler_address, **settings)["kl"]
            )
            == 1
        )
    assert any("started 4 times" in str(warning.message) for warning in recwarn) == warns
