"""Training many models as a group, beside training them one at a time.

Each figure is the seconds of one model's whole training, estimated from a few updates. On a CPU,
one at a time means one process on each core, and a group gets either one core or all of them. On a
GPU, it means the stock class (XGLM, or cuDNN's LSTM) or rnng-pytorch. Each group's share of the
card's measured peak is given too.
"""

import os
import re
import subprocess
import sys
import tempfile
from itertools import islice, product
from pathlib import Path

import torch
from common import compare, now, parser_for, planned_study, started_training
from rnng_peer import Peer
from torch.utils.flop_counter import FlopCounterMode

from hf_synlm import load_grammar
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.devices import core_count
from hf_synlm.models.registry import Registry
from hf_synlm.process import keep_freed_memory
from hf_synlm.studies.executors import worker_pool
from hf_synlm.training.group import Group
from hf_synlm.training.loop import Training

MODELS = ("transformer", "lstm", "srn", "rnng-td", "srnng-td")
FOLD = Fold(load_grammar())
CORPORA = [Corpus(FOLD, *language) for language in product(FOLD.grammar.orders.names, "LR")]


def planned(name, device):
    """Return a learner, and the settings of a study that names it on this device."""
    study, _ = planned_study("wordorder", models=name, device=device)
    return study.models[name], study.config


def training_of(name, size, device, stock=False, **settings):
    """Return the training that a study gives a group of this size, or one stock model."""
    training = started_training(
        "wordorder", models=name, device=device, group_size=size, **settings
    ).training
    if not stock:
        return training
    sentences = FOLD.encoding("words").encode(CORPORA[0].train)
    group = Group(training.group.model, 1, device, "float32", stock=True)
    return Training(group, [sentences], training.recipe, seed=0)


def seconds_of(steps, device):
    start = now(device)
    results = list(steps)
    return (now(device) - start) / len(results)


def model_seconds(name, size, device, threads, count, **options):
    """Time `count` updates, and return the seconds of one member's whole training.

    Every way of training sees the same batches, so their times can be compared.
    """
    keep_freed_memory()
    torch.set_num_threads(threads)
    training = training_of(name, size, device, **options)
    updates = training.updates()
    list(islice(updates, warm_up(device)))
    return seconds_of(islice(updates, count), device) * training.total / size


def warm_up(device):
    return 1 if device == "cpu" else 5


def best_of(checkout, name):
    """Run another version's own benchmark, and return the fastest of its three ways."""
    command = [sys.executable, checkout / "benchmarks" / "groups.py", "--models", name]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    printed = subprocess.run(
        command, env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    return min(map(float, re.findall(r"([\d.]+) s[;.]", printed)))


def on_cpu(models, checkout):
    cores = core_count()
    for name in models:
        learner, config = planned(name, "cpu")
        chosen = learner.group_size(config)
        size, count = max(chosen, 4), (8 if name in ("rnng-td", "lstm") else 40)
        with worker_pool(cores) as pool:
            alone, grouped = (
                max(
                    job.result()
                    for job in [
                        pool.submit(model_seconds, name, members, "cpu", 1, count)
                        for _ in range(cores)
                    ]
                )
                / cores
                for members in (1, size)
            )
            threaded = pool.submit(model_seconds, name, size, "cpu", cores, count).result()
        print(
            f"{name}: one model a core {alone:.1f} s; a group of {size} a core {grouped:.1f} s; "
            f"one such group on {cores} cores {threaded:.1f} s. The study trains {chosen} a core.",
            flush=True,
        )
        if checkout:
            compare(
                name,
                grouped if chosen > 1 else alone,
                checkout.name,
                best_of(checkout.resolve(), name),
            )


def on_gpu(models, device, peer, most):
    matrix = (
        torch.randn(8_192, 8_192, device=device, dtype=torch.bfloat16)
        if device != "cpu"
        else torch.randn(512, 512)
    )
    peak = (
        2
        * len(matrix) ** 3
        / min(seconds_of(((matrix @ matrix).shape for _ in range(20)), device) for _ in range(2))
    )
    print(f"measured peak: {peak / 1e12:.3g} TFLOPS")
    for name in models:
        learner, config = planned(name, device)
        size, count = min(most, learner.most_at_once(config, device)), 10
        ours = model_seconds(name, size, device, 1, count)
        if "rnng" not in name:
            compare(
                f"{name}, {size} together",
                ours,
                "stock",
                model_seconds(name, 1, device, 1, 5 * count, stock=True),
            )
        elif peer and name == "rnng-td":
            recipe = Registry().design(name).architecture.recipe
            with tempfile.TemporaryDirectory() as folder:
                speed = Peer(peer, Path(folder), CORPORA[0].train, device, 1).train(
                    "td", recipe.model_copy(update={"epochs": 1})
                )
            compare(
                f"{name}, {size} together",
                ours,
                "rnng-pytorch",
                training_of(name, 1, device).recipe.epochs * len(CORPORA[0].train) / speed,
            )
        else:
            compare(
                f"{name}, {size} together",
                ours,
                "ours alone",
                model_seconds(name, 1, device, 1, count),
            )
        training = training_of(name, 1, device)
        updates, total = training.updates(), training.total
        with torch.compiler.set_stance("force_eager"):
            list(islice(updates, warm_up(device)))
            with FlopCounterMode(display=False) as counter:
                list(islice(updates, count))
        print(
            f"  {100 * counter.get_total_flops() / count * total / ours / peak:.1f}% of the peak",
            flush=True,
        )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--device", default="cpu", help="cpu, or cuda")
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument(
        "--peer", type=Path, help="a checkout of rnng-pytorch, changed as rnng.py says; for a GPU"
    )
    parser.add_argument("--group-size", type=int, default=len(CORPORA), help="at most; for a GPU")
    parser.add_argument(
        "--checkout", type=Path, help="another version of hf_synlm to compare with; for a CPU"
    )
    options = parser.parse_args()
    if options.device == "cpu":
        on_cpu(options.models.split(","), options.checkout)
    else:
        on_gpu(options.models.split(","), options.device, options.peer, options.group_size)


if __name__ == "__main__":
    main()
