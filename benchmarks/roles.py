"""The time of the 12 n-gram models on a corpus of `roles`, beside one of the default grammar."""

import resource

from common import parser_for, run_study

from hf_synlm import load_grammar


def processor_seconds(*arguments):
    """Return the user and system time of a whole word-order study, with its report."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_study("wordorder", "--jobs", 1, *arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--folds", type=int, default=5, help="at least 2")
    options = parser.parse_args()

    processor_seconds("--grammar", "roles", "--folds", 0, "--sentences", 100)  # compiles kernels
    seconds = {}
    for name in ("wordorder", "roles"):
        orders = load_grammar(name).orders
        corpora = len(orders.names) * len(orders.variants)
        # The first fold's run pays for starting and for the report.
        one = processor_seconds("--grammar", name, "--folds", 0)
        all_folds = ",".join(map(str, range(options.folds)))
        every = processor_seconds("--grammar", name, "--folds", all_folds)
        seconds[name] = (every - one) / (options.folds - 1) / corpora
        print(
            f"{name}: {1000 * seconds[name]:.0f} ms a corpus; "
            f"{every:.1f} s for {options.folds * corpora} corpora"
        )
    ratio = seconds["roles"] / seconds["wordorder"]
    print(f"roles takes {ratio:.2f} times as long for each corpus")


if __name__ == "__main__":
    main()
