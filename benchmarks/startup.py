"""How soon a command gives its answer.

By default: `synlm surprisal` under a saved trigram and under its ARPA file, beside importing torch.
With --compile: the CPU time that a first run spends compiling kernels, by kernel.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import yaml
from common import compare, parser_for, timed

REPOSITORY = Path(__file__).parents[1]
# Python imports `sitecustomize` in every process, so workers are timed too. The log gets a line for
# each compiled function: the kernel that needed it, its name, and its seconds without those of the
# functions that it calls.
COMPILE_TIMER = """
import os, time, wrapt

@wrapt.when_imported("numba")
def listen(numba):
    class Timer(numba.core.event.Listener):
        stack = []

        def on_start(self, event):
            function = event.data["dispatcher"].py_func
            name = f"{function.__module__}.{function.__qualname__}"
            self.stack.append([name, time.thread_time(), 0])

        def on_end(self, event):
            kernel, (name, start, nested) = self.stack[0][0], self.stack.pop()
            seconds = time.thread_time() - start
            if self.stack:
                self.stack[-1][2] += seconds
            with open(os.environ["COMPILE_LOG"], "a") as log:
                print(kernel, name, seconds - nested, event.data["args"], sep="\\t", file=log)

    numba.core.event.register("numba:compile", Timer())
"""


def run(arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)


def time_surprisal(options, folder):
    from hf_synlm import NgramForCausalLM, load_grammar
    from hf_synlm.trees.sampling import sample_trees

    texts = sample_trees(load_grammar(), options.sentences + 100).texts()
    model, tokenizer = NgramForCausalLM.fit(texts[100:], tokenizer="word")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    model.write_arpa(folder / "model.arpa", tokenizer)
    (folder / "test.txt").write_text("\n".join(texts[:100]))
    surprisal = ["-m", "hf_synlm", "surprisal", folder / "test.txt", "--model"]
    commands = [["-c", "import torch"], [*surprisal, folder], [*surprisal, folder / "model.arpa"]]
    rounds = [[timed(run, command)[0] for command in commands] for _ in range(options.repeats + 1)]
    torch, saved, arpa = map(statistics.median, zip(*rounds[1:], strict=True))
    compare(f"a saved trigram of {model.config.nodes:,} n-grams", saved, "import torch", torch)
    compare("its ARPA file", arpa, "import torch", torch)


def time_compiling(options, folder):
    """Run a study with an empty cache of kernels, and print what each took to compile.

    The study has one fold and two orders, which need the same kernels as all of them.
    """
    settings = {"folds": [0], "sentences": 8_000}
    if options.compile == "trial":
        settings = yaml.safe_load((REPOSITORY / "configs" / "trial.yaml").read_text())
        settings["models"] = [
            model for model in settings["models"] if not model.startswith("fewshot")
        ]
        del settings["fewshot"]
    (folder / "study.yaml").write_text(yaml.safe_dump(settings | {"orders": ["LLLLLL", "RRRRRR"]}))
    (folder / "sitecustomize.py").write_text(COMPILE_TIMER)
    log = options.log or folder / "compiled.tsv"
    log.write_text("")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(folder), str(options.checkout.resolve())]),
        "NUMBA_CACHE_DIR": str(folder / "cache"),
        "COMPILE_LOG": str(log.resolve()),
    }
    study = ["wordorder", "--config", "study.yaml", "--jobs", options.jobs, "--out", "results"]
    run(["-m", "hf_synlm", *study], env=environment, cwd=folder)
    seconds, times = Counter(), Counter()
    for line in log.read_text().splitlines():
        kernel, function, spent, _ = line.split("\t")
        seconds[kernel] += float(spent)
        times[kernel] += function == kernel
    for kernel, spent in seconds.most_common():
        print(f"{spent:6.2f} s  {times[kernel]} x {kernel}")
    print(f"{seconds.total():6.2f} s  of CPU time compiling, with --jobs {options.jobs}")


def main():
    parser = parser_for(__doc__)
    parser.add_argument(
        "--sentences", type=int, default=16_000, help="to train on; 100 more are scored"
    )
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--compile", choices=["ngrams", "trial"], help="the default study, or configs/trial.yaml"
    )
    parser.add_argument("--jobs", type=int, default=2, help="the study's processes")
    parser.add_argument(
        "--checkout", type=Path, default=REPOSITORY, help="the version whose compiling is timed"
    )
    parser.add_argument(
        "--log", type=Path, help="keep a line for each compiled function, with its argument types"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (time_compiling if options.compile else time_surprisal)(options, Path(folder))


if __name__ == "__main__":
    main()
