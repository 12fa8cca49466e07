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

from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import kept_notes, note
from hf_synlm.process import collect_garbage_rarely, keep_freed_memory
from hf_synlm.studies.study import Job, Outcome, Study

# There is one process for each core, so libraries must not start their own threads in each.
_ONE_THREAD = ("OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
_CONNECT_SECONDS = 15
# How long a cluster may give no result before the run looks for the cause.
PATIENCE_SECONDS = 30.0
_MANY_STARTS = 4  # a job that a cluster has started this often may never end
# Once its unfinished jobs are this large, a cluster gets only two jobs for each of its threads.
_QUEUED_BYTES = 50_000_000
_RESUME = "Finished results are kept, and the same command goes on from them"
# In a local worker process, this gets one item: the study that the process was started for.
_worker_study: list[Study[Any]] = []


@runtime_checkable
class LoadsJobs(Protocol):
    """A study whose jobs get their data just before they run, as not all of it fits in memory."""

    def loaded(self, job: Job) -> Job:
        """Return the job with its data."""


def _loaded(study: Study[Any], job: Job) -> Job:
    return study.loaded(job) if isinstance(study, LoadsJobs) else job


def _work(study: Study[Any], job: Job, device: str) -> Outcome:
    """Do a job. Its notes go into its outcome, since a worker cannot show them to the user."""
    with kept_notes(passed_on=False) as notes:
        outcome = study.work(job, device)
    outcome.notes += notes
    return outcome


def _packed(study: Study[Any]) -> bytes:
    """Pickle the study. What a notebook defined goes as code, since a worker cannot import it."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(study))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"a model of yours cannot be sent to other processes ({error}); "
            "put it in a plugin file, or give jobs=1"
        ) from error


def worker_pool(workers: int, **options: Any) -> Any:
    """Start a pool of processes that, unlike multiprocessing's, do not run the user's script again.

    Args:
        workers: The number of processes.
        **options: Further arguments of loky's `ProcessPoolExecutor`.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    environment = {name: os.environ.get(name, "1") for name in _ONE_THREAD}
    # Without this, a worker starts by importing its libraries from the working folder.
    environment["PYTHONSAFEPATH"] = "1"
    return ProcessPoolExecutor(workers, env=environment, **options)


def run_locally(
    study: Study[Any], jobs: Sequence[Job], devices: Sequence[str]
) -> Iterator[Outcome]:
    """Run jobs on this machine.

    Args:
        study: The study that the jobs belong to.
        jobs: The jobs, in the order in which they are started.
        devices: One entry for each worker process. With only one, this process does the work.

    Yields:
        Each job's outcome, as soon as the job ends.
    """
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
        # Workers that share a pool get several jobs each, so that its queue is never empty.
        # A worker with a GPU of its own takes its jobs one by one.
        jobs_ahead = 3 if len(pools) == 1 else 1
        for device in [*devices] * jobs_ahead:
            submit(device)
        for _ in jobs:
            device, future = finished.get()
            yield future.result()
            submit(device)
    except BrokenExecutor as error:
        cause = "a worker process was killed, perhaps for lack of memory"
        advice = "fewer --jobs or a smaller --group-size need less memory"
        raise ChildProcessError(f"{cause}. {_RESUME}; {advice}") from error
    finally:
        for pool in pools.values():
            pool.shutdown(kill_workers=True)


def _start_worker(study: bytes, parent: int) -> None:
    """Set up a new worker, given the pickled study and the id of its parent process."""
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    keep_freed_memory()
    collect_garbage_rarely()
    _worker_study.append(pickle.loads(study))


def _exit_with(parent: int) -> None:
    """End this worker as soon as its parent process is gone."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _work_in_worker(job: Job, device: str) -> Outcome:
    return _work(_worker_study[0], job, device)


def run_on_cluster(study: Study[Any], jobs: Sequence[Job], address: str) -> Iterator[Outcome]:
    """Run jobs on a Dask cluster, whose workers need no shared files.

    Args:
        study: The study that the jobs belong to.
        jobs: The jobs, in the order in which they are submitted.
        address: The address of the Dask scheduler.

    Yields:
        Each job's outcome, as soon as the job ends.
    """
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
        # The study is a task's result, which Dask can make again when its worker dies, unlike
        # scattered data. It travels as bytes, so that Dask does not search it for tasks.
        # With `pure=False`, Dask never takes another task with the same arguments for this one.
        remote_study = client.submit(pickle.loads, _packed(study), pure=False)
        topic = f"starts of {client.id}"  # workers log each start of a job under this name
        waiting = list(reversed(jobs))
        running: dict[Any, int] = {}  # the size of each running job, in bytes

        def has_room(queued_bytes: int) -> bool:
            return queued_bytes < _QUEUED_BYTES or len(running) < 2 * _thread_count(client)

        while waiting or running:
            # Jobs that bring their own data wait here, or the scheduler would hold all of it.
            queued = sum(running.values())
            while waiting and has_room(queued):
                packed = pickle.dumps(_loaded(study, waiting.pop()))
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    future = client.submit(
                        _work_on_cluster, remote_study, packed, topic, pure=False
                    )
                future.add_done_callback(finished.put)
                running[future] = len(packed)
                queued += len(packed)
            try:
                future = finished.get(timeout=PATIENCE_SECONDS)
                del running[future]
                yield future.result()
            except Empty:
                _explain_delay(client, address, topic, list(running))
            except distributed.KilledWorker as error:
                cause = (
                    "one job was on several workers as they died: "
                    "it may need more memory or a longer wall time"
                )
                raise ChildProcessError(f"{cause}. {_RESUME}") from error


def _thread_count(client: Any) -> int:
    return sum(client.nthreads().values())


def _explain_delay(client: Any, address: str, topic: str, running: list[Any]) -> None:
    """Tell the user why a cluster gives no results, if the cause can be seen from here."""
    if not client.nthreads():
        note(f"the scheduler at {address} has no workers; the run waits for some")
    # Dask gives up on a job whose workers keep dying. But if they shut down in good order, as at
    # the end of their wall time, it starts the job again without limit.
    starts = Counter(key for _, key in client.get_events(topic))
    if any(starts[task.key] >= _MANY_STARTS for task in running):
        note(
            f"a job has been started {_MANY_STARTS} times, on workers that left before it ended; "
            "if it never ends, give a longer wall time or a smaller --group-size"
        )


def _work_on_cluster(study: Study[Any], packed_job: bytes, topic: str) -> Outcome:
    import distributed

    worker = distributed.get_worker()
    worker.log_event(topic, worker.get_current_task())
    job = pickle.loads(packed_job)
    return _work(study, job, job.device)
