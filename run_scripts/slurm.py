"""Run a study on Slurm: start a Dask scheduler here and workers as Slurm jobs.

    python run_scripts/slurm.py --workers 16 --interface ib0 --queue cpu -- \\
        wordorder --config configs/paper.yaml --out results

Dask has no authentication: anyone who can reach the interface can run code as you. Use the cluster's own network.
"""

import argparse

from dask_jobqueue import SLURMCluster

from hf_synlm.cli.main import main as synlm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--interface", required=True, help="the network interface that compute nodes can reach")
    parser.add_argument("--workers", type=int, default=8, help="Slurm jobs")
    parser.add_argument("--cores", type=int, default=1, help="cores of a job; each runs one worker process")
    parser.add_argument("--memory", default="4GB", help="memory of a job")
    parser.add_argument("--walltime", default="04:00:00")
    parser.add_argument("--queue")
    parser.add_argument("--account")
    parser.add_argument("--gpu", action="store_true", help="ask for one GPU a job, and train groups on it")
    parser.add_argument("--show", action="store_true", help="print the job script and submit nothing")
    parser.add_argument("study", nargs="+", help="after --, the arguments of synlm")
    options = parser.parse_args()

    with SLURMCluster(
        cores=options.cores,
        processes=1 if options.gpu else options.cores,
        memory=options.memory,
        walltime=options.walltime,
        queue=options.queue,
        account=options.account,
        interface=options.interface,
        job_extra_directives=["--gres=gpu:1"] * options.gpu,
        worker_extra_args=["--nthreads", "1", "--no-dashboard"],
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        if options.show:
            print(cluster.job_script())
            return
        cluster.scale(jobs=options.workers)
        synlm([*options.study, "--scheduler", cluster.scheduler_address, *["--device", "cuda"] * options.gpu])


if __name__ == "__main__":
    main()
