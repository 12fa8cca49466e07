"""The time that the 12 n-gram models take for each corpus of `roles`, beside the default grammar's."""

import resource

from common import parser_for, run_study

from hf_synlm import load_grammar


def processor_seconds(*arguments):
    """The user and system time of a whole word-order study, with its report."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_study("wordorder", "--jobs", 1, *arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--folds", type=int, default=5, help="at least 2")
    options = parser.parse_args()

    processor_seconds(
        "--grammar", "roles", "--folds", 0, "--sentences", 100
    )  # compiles what is not yet compiled
    seconds = {}
    for name in ("wordorder", "roles"):
        orders = load_grammar(name).orders
        corpora = len(orders.names) * len(orders.variants)
        # The first fold's run pays for starting and for the report.
        one, every = (
            processor_seconds("--grammar", name, "--folds", ",".join(map(str, range(folds))))
            for folds in (1, options.folds)
        )
        seconds[name] = (every - one) / (options.folds - 1) / corpora
        print(
            f"{name}: {1000 * seconds[name]:.0f} ms a corpus; {every:.1f} s for {options.folds * corpora} corpora"
        )
    print(
        f"roles takes {seconds['roles'] / seconds['wordorder']:.2f} times as long for each corpus"
    )


if __name__ == "__main__":
    main()
