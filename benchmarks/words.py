"""The time and disk space that --words adds to the n-gram study.

It also shows how the time and memory of `explain` grow with the number of orders.
"""

import tempfile
from pathlib import Path

from common import parser_for, run_command


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--folds", default="0,1,2,3,4")
    parser.add_argument(
        "--keep", type=Path, help="a new folder, in which the run with --words stays"
    )
    options = parser.parse_args()
    study = ["wordorder", "--folds", options.folds]
    with tempfile.TemporaryDirectory() as folder:
        out = options.keep or Path(folder) / "words"
        tiny = ["--sentences", 20, "--orders", "LLLLLL", "--words"]
        run_command(*study, *tiny, "--out", Path(folder) / "compiles")
        plain, _ = run_command(*study, "--out", Path(folder) / "plain")
        words, _ = run_command(*study, "--words", "--out", out)
        size = sum(path.stat().st_size for path in out.glob("words/**/*.parquet"))
        print(
            f"without --words {plain:.1f} s; with it {words:.1f} s, "
            f"{words / plain:.2f} times; {size / 1e6:.0f} MB"
        )
        for what, contrast in (
            ("2 orders", ["LLLLLL", "RRRRRR"]),
            ("64 orders", ["--switch", "VP"]),
        ):
            seconds, peak = run_command("explain", out, *contrast, "--model", "3gram")
            print(f"explain over {what}: {seconds:.1f} s, {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
