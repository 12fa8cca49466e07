"""Run a study on Slurm: start a Dask scheduler here and workers as Slurm jobs.

    python run_scripts/slurm.py --workers 16 --interface ib0 --queue cpu -- \\
        wordorder --config configs/paper.yaml --out results

Dask has no authentication: anyone who can reach the interface can run code as you. Use the cluster's own network.
"""

import argparse

from dask_jobqueue import SLURMCluster

from hf_synlm.cli.main import main as synlm


def seconds_of(walltime: str) -> int:
    """Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    days, _, rest = walltime.rpartition("-")
    parts = [int(part) for part in rest.split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    return 86_400 * int(days or 0) + sum(
        part * unit for part, unit in zip(parts, units, strict=False)
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--interface", required=True, help="the network interface that compute nodes can reach"
    )
    parser.add_argument("--workers", type=int, default=8, help="Slurm jobs")
    parser.add_argument(
        "--cores", type=int, default=1, help="cores of a job; each runs one worker process"
    )
    parser.add_argument("--memory", default="4GB", help="memory of a job, which its cores share")
    parser.add_argument(
        "--walltime",
        default="04:00:00",
        help="of a job, as [D-]HH:MM:SS; others then take its place",
    )
    parser.add_argument("--queue")
    parser.add_argument("--account")
    parser.add_argument(
        "--gpu", action="store_true", help="ask for one GPU a job, and train groups on it"
    )
    parser.add_argument(
        "--show", action="store_true", help="print the job script and submit nothing"
    )
    parser.add_argument("study", nargs="+", help="after --, the arguments of synlm")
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
        job_extra_directives=["--gres=gpu:1"] * options.gpu,
        worker_extra_args=["--nthreads", "1", "--no-dashboard", "--lifetime", f"{lifetime}s"],
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        if options.show:
            print(cluster.job_script())
            return
        # `scale` would never replace a job that reached its wall time.
        cluster.adapt(minimum_jobs=options.workers, maximum_jobs=options.workers)
        synlm(
            [
                *options.study,
                "--scheduler",
                cluster.scheduler_address,
                *["--device", "cuda"] * options.gpu,
            ]
        )


if __name__ == "__main__":
    main()
