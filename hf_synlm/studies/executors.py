"""Running a study's jobs on this machine's cores or GPUs, or on a Dask cluster."""

import os
import pickle
import threading
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from queue import Empty, SimpleQueue
from typing import Any, Protocol, runtime_checkable

from hf_synlm.devices import keep_freed_memory
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import kept_notes, note
from hf_synlm.studies.study import Job, Outcome, Study

# One process a core: libraries must not start a thread a core in each.
_ONE_THREAD = ("OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
_CONNECT_SECONDS = 15
# How long a cluster may give no result before the run looks for the cause.
PATIENCE_SECONDS = 30.0
_MANY_STARTS = 4
_QUEUED_BYTES = 50_000_000
_RESUME = "Finished results are kept, and the same command goes on from them"
# In a local worker process: the study that it was started for.
_worker_study: list[Study[Any]] = []


@runtime_checkable
class LoadsJobs(Protocol):
    """A study whose jobs' data would not all fit in memory. Each job gets its data just before it is sent off."""

    def loaded(self, job: Job) -> Job: ...


def _loaded(study: Study[Any], job: Job) -> Job:
    return study.loaded(job) if isinstance(study, LoadsJobs) else job


def _work(study: Study[Any], job: Job, device: str) -> Outcome:
    with kept_notes(passed_on=False) as notes:
        outcome = study.work(job, device)
    outcome.notes += notes
    return outcome


def _packed(study: Study[Any]) -> bytes:
    """The pickled study. What a notebook defined is pickled as code, since a worker cannot import it."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(study))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"a model of yours cannot be sent to other processes ({error}); put it in a plugin file, or give jobs=1"
        ) from error


def worker_pool(workers: int, **options: Any) -> Any:
    """A pool of processes that, unlike multiprocessing's, do not run the user's script again."""
    from joblib.externals.loky import ProcessPoolExecutor

    environment = {name: os.environ.get(name, "1") for name in _ONE_THREAD}
    # Without this, a worker starts by importing its libraries from the working folder.
    environment["PYTHONSAFEPATH"] = "1"
    return ProcessPoolExecutor(workers, env=environment, **options)


def run_locally(
    study: Study[Any], jobs: Sequence[Job], devices: Sequence[str]
) -> Iterator[Outcome]:
    """Run the jobs in one process for each entry of `devices`, and yield each outcome as it ends."""
    devices = devices[: len(jobs)]
    if len(devices) == 1:
        yield from (_work(study, _loaded(study, job), devices[0]) for job in jobs)
        return
    arguments = _packed(study), os.getpid()
    pools = {
        device: worker_pool(count, initializer=_start_worker, initargs=arguments)
        for device, count in Counter(devices).items()
    }
    waiting = list(reversed(jobs))
    finished: SimpleQueue[tuple[str, Future[Outcome]]] = SimpleQueue()

    def submit(device: str) -> None:
        if waiting:
            future = pools[device].submit(_work_in_worker, _loaded(study, waiting.pop()), device)
            future.add_done_callback(lambda done: finished.put((device, done)))

    try:
        # Workers that share a pool always find a job in its queue. One with a GPU of its own takes them one by one.
        for device in [*devices] * (3 if len(pools) == 1 else 1):
            submit(device)
        for _ in jobs:
            device, future = finished.get()
            yield future.result()
            submit(device)
    except BrokenExecutor as error:
        cause = "a worker process was killed, perhaps for lack of memory"
        raise ChildProcessError(
            f"{cause}. {_RESUME}; fewer --jobs or a smaller --group-size need less"
        ) from error
    finally:
        for pool in pools.values():
            pool.shutdown(kill_workers=True)


def _start_worker(study: bytes, parent: int) -> None:
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    keep_freed_memory()
    _worker_study.append(pickle.loads(study))


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _work_in_worker(job: Job, device: str) -> Outcome:
    return _work(_worker_study[0], job, device)


def run_on_cluster(study: Study[Any], jobs: Sequence[Job], address: str) -> Iterator[Outcome]:
    """Run the jobs on a Dask cluster, and yield each outcome as it ends. The workers need no shared files."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs an extra: pip install '.[cluster]'") from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address} ({error})") from error
    with client:
        finished: SimpleQueue[Any] = SimpleQueue()
        # As a task's result, unlike scattered data, this can be made again when its worker dies. As bytes, nothing
        # is searched for tasks and rebuilt.
        common = client.submit(pickle.loads, _packed(study), pure=False)
        topic = f"starts of {client.id}"
        waiting, running = (
            list(reversed(jobs)),
            dict[Any, int](),
        )  # each running job's size in bytes
        while waiting or running:
            # Jobs that bring their own data wait here, or the scheduler would hold all of it.
            queued = sum(running.values())
            while waiting and (
                queued < _QUEUED_BYTES or len(running) < 2 * sum(client.nthreads().values())
            ):
                packed = pickle.dumps(_loaded(study, waiting.pop()))
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    future = client.submit(_work_on_cluster, common, packed, topic, pure=False)
                future.add_done_callback(finished.put)
                running[future], queued = len(packed), queued + len(packed)
            try:
                del running[future := finished.get(timeout=PATIENCE_SECONDS)]
                yield future.result()
            except Empty:
                if not client.nthreads():
                    note(f"the scheduler at {address} has no workers; the run waits for some")
                # The scheduler counts a worker that dies against its job, but not one that retires.
                starts = Counter(key for _, key in client.get_events(topic))
                if any(starts[task.key] >= _MANY_STARTS for task in running):
                    note(
                        f"a job has been started {_MANY_STARTS} times, on workers that left before it ended; "
                        "if it never ends, give a longer wall time or a smaller --group-size"
                    )
            except distributed.KilledWorker as error:
                cause = "one job was on several workers as they died: it may need more memory or a longer wall time"
                raise ChildProcessError(f"{cause}. {_RESUME}") from error


def _work_on_cluster(study: Study[Any], packed_job: bytes, topic: str) -> Outcome:
    import distributed

    worker = distributed.get_worker()
    worker.log_event(topic, worker.get_current_task())
    job = pickle.loads(packed_job)
    return _work(study, job, job.device)
