"""The time and memory of `synlm languages` on some treebanks.

With --copies, it shows how they grow with the number of languages. With --cluster, the work runs on
a Dask cluster on this machine.
"""

import re
import resource
import tempfile
from contextlib import ExitStack
from pathlib import Path

from common import parser_for, run_command

from hf_synlm import load_run
from hf_synlm.data.sources.files import CorpusFiles
from hf_synlm.io.lines import read_lines
from hf_synlm.studies.languages.settings import name_and_path


def write_release(treebanks, count, sentences, folder):
    """Write a folder of `count` made-up languages, laid out like a release of UD.

    Each has the first sentences of one of the treebanks, with its own ending on every word.
    """
    texts = []
    for treebank in treebanks:
        files = CorpusFiles.at(name_and_path(treebank)[1]).paths
        whole = "".join(line for file in files for line in read_lines(file))
        texts.append("\n\n".join(whole.split("\n\n")[:sentences]) + "\n")
    for number in range(count):
        (folder / f"UD_Copy-{number}").mkdir(parents=True)
        text = re.sub(r"(?m)^(\d+\t[^\t]+)", rf"\g<1>{number}", texts[number % len(texts)])
        (folder / f"UD_Copy-{number}/all.conllu").write_text(text, encoding="utf-8")


def report(what, out, *arguments):
    """Run the command, and print its time and peak memory."""
    seconds, peak = run_command("languages", *arguments, "--out", out)
    frames = load_run(out)
    sizes = f"{frames['languages'].words.sum():,} words, {len(frames['perplexities']):,} models"
    print(f"{what} ({sizes}): {seconds:.0f} s, {peak / 1e9:.2f} GB", flush=True)


def peak_bytes():
    """Return the most memory that this process has used."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main():
    parser = parser_for(__doc__)
    parser.add_argument(
        "treebanks", nargs="+", help="one for each language, as the command takes them"
    )
    parser.add_argument(
        "--copies", type=int, nargs="+", help="run on so many languages, made from the treebanks"
    )
    parser.add_argument("--sentences", type=int, default=500, help="of each such language")
    parser.add_argument(
        "--cluster", type=int, metavar="WORKERS", help="use a Dask cluster on this machine"
    )
    arguments, flags = parser.parse_known_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if arguments.cluster:
            from distributed import LocalCluster

            local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
            cluster = stack.enter_context(
                LocalCluster(n_workers=arguments.cluster, threads_per_worker=1, **local)
            )
            flags += ["--scheduler", cluster.scheduler_address]
        if not arguments.copies:
            report("the treebanks", folder / "run", *arguments.treebanks, *flags)
        for count in arguments.copies or ():
            write_release(arguments.treebanks, count, arguments.sentences, folder / f"ud{count}")
            report(f"{count} languages", folder / f"run{count}", folder / f"ud{count}", *flags)
            if arguments.cluster:
                with cluster.get_client() as client:
                    worker = max(client.run(peak_bytes).values())
                print(
                    f"    so far at most {worker / 1e9:.2f} GB a worker, "
                    f"{peak_bytes() / 1e9:.2f} GB the scheduler"
                )


if __name__ == "__main__":
    main()
