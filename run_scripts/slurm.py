"""Run a study on Slurm: start a Dask scheduler here and workers as Slurm jobs.

    python run_scripts/slurm.py --workers 16 --interface ib0 --queue cpu -- \\
        wordorder --config configs/paper.yaml --out results

Dask has no authentication: anyone who can reach the interface can run code as you. So use the
cluster's own network.
"""

import argparse

from dask_jobqueue import SLURMCluster

from hf_synlm.cli.main import main as synlm


def seconds_of(walltime: str) -> int:
    """Return the seconds of a `walltime` in Slurm's forms M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    days, _, rest = walltime.rpartition("-")
    parts = [int(part) for part in rest.split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return 86_400 * int(days or 0) + seconds


def main() -> None:
    """Start the cluster, run the study on it, and close it."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--interface", required=True, help="the network interface that compute nodes can reach")
    add("--workers", type=int, default=8, help="the number of Slurm jobs")
    add("--cores", type=int, default=1, help="the cores of a job; each runs one worker process")
    add("--memory", default="4GB", help="the memory of a job, which its cores share")
    add("--walltime", default="04:00:00", help="a job's [D-]HH:MM:SS, after which it is replaced")
    add("--queue", help="the Slurm partition")
    add("--account", help="the Slurm account to charge")
    add("--gpu", action="store_true", help="ask for one GPU for each job, and train on it")
    add("--show", action="store_true", help="print the job script and submit nothing")
    add("study", nargs="+", help="after --, the arguments of synlm")
    options = parser.parse_args()
    if options.gpu and options.study[0] == "memory":
        parser.error("the memory study runs on CPUs, so leave out --gpu")
    # A worker retires before Slurm kills it, and hands its results on.
    lifetime = int(0.9 * seconds_of(options.walltime))

    with SLURMCluster(
        cores=options.cores,
        processes=1 if options.gpu else options.cores,
        memory=options.memory,
        walltime=options.walltime,
        queue=options.queue,
        account=options.account,
        interface=options.interface,
        job_extra_directives=["--gres=gpu:1"] if options.gpu else [],
        worker_extra_args=["--nthreads", "1", "--no-dashboard", "--lifetime", f"{lifetime}s"],
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        if options.show:
            print(cluster.job_script())
            return
        # `scale` would never replace a job that reached its wall time.
        cluster.adapt(minimum_jobs=options.workers, maximum_jobs=options.workers)
        device = ["--device", "cuda"] if options.gpu else []
        synlm([*options.study, "--scheduler", cluster.scheduler_address, *device])


if __name__ == "__main__":
    main()
