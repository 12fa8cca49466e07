"""Running independent jobs on this machine's cores or GPUs, or on a Dask cluster."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import joblib
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from hf_synlm.inputs.errors import InputError
from hf_synlm.kernels.devices import keep_freed_memory

JobT = TypeVar("JobT")
ResultT = TypeVar("ResultT")
# A job function takes what all jobs share, one job, and the device to use.
Work = Callable[[Any, JobT, str], ResultT]

_WORKER_ENVIRONMENT = {
    # One process a core: libraries must not start a thread a core in each.
    "OPENBLAS_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
}
_CONNECT_SECONDS = 15
_worker: dict[str, Any] = {}


@dataclass(frozen=True)
class Estimate:
    """Missing jobs that are alike, and how long they should take here."""

    name: str
    jobs: list[str]
    models: int
    seconds: float


def seconds_when_warm(work: Work[JobT, Any], shared: Any, job: JobT, device: str) -> float:
    work(shared, job, device)  # samples the corpus and compiles the kernels, which later jobs need not do
    start = time.perf_counter()
    work(shared, job, device)
    return time.perf_counter() - start


def core_count() -> int:
    return int(joblib.cpu_count())


def progress_bar() -> Progress:
    return Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn(), console=Console(stderr=True)
    )


def run_locally(
    work: Work[JobT, ResultT], shared: Any, jobs: Sequence[JobT], devices: Sequence[str]
) -> Iterator[ResultT]:
    """Results as they end, from one process for each entry of `devices`."""
    devices = devices[: len(jobs)]
    if len(devices) <= 1:
        keep_freed_memory()
        yield from (work(shared, job, devices[0]) for job in jobs)
        return
    context = multiprocessing.get_context("spawn")
    free_devices = context.SimpleQueue()
    for device in devices:
        free_devices.put(device)
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(len(devices), context, _start_worker, (shared, free_devices))
    try:
        # `as_completed` drops each future that it yields, so results do not pile up in memory.
        with worker_environment():
            finished = as_completed([pool.submit(_run_in_worker, work, job) for job in jobs])
        for future in finished:
            yield future.result()
    except BaseException:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def worker_environment() -> Iterator[None]:
    """Processes started within this get the settings, unless the user has their own."""
    added = _WORKER_ENVIRONMENT.keys() - os.environ.keys()
    os.environ.update({name: _WORKER_ENVIRONMENT[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _start_worker(shared: Any, free_devices: Any) -> None:
    keep_freed_memory()
    _worker.update(shared=shared, device=free_devices.get())
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_in_worker(work: Work[JobT, ResultT], job: JobT) -> ResultT:
    return work(_worker["shared"], job, _worker["device"])


def run_on_cluster(
    work: Work[JobT, ResultT], shared: Any, jobs: Sequence[JobT], address: str, device: str
) -> Iterator[ResultT]:
    """Everything travels through the scheduler, which also gives a lost worker's jobs to the others."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs an extra: pip install '.[cluster]'") from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address} ({error})") from error
    with client:
        # As a task's result, unlike scattered data, this can be made again when its worker dies.
        common = client.submit(_Sealed.open, _Sealed(shared), pure=False)
        submitted = [client.submit(_run_sealed, work, common, _Sealed(job), device, pure=False) for job in jobs]
        finished = distributed.as_completed(submitted, loop=client.loop)
        del submitted
        for future in finished:
            yield future.result()


class _Sealed:
    """Keeps Dask from searching a value for tasks and rebuilding it."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self) -> "_Sealed":
        return self


def _run_sealed(work: Work[Any, ResultT], shared: _Sealed, job: _Sealed, device: str) -> ResultT:
    return work(shared.value, job.value, device)
