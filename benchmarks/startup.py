"""The whole of `synlm surprisal` under a saved trigram and under its ARPA file, beside importing torch."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import compare, parser_for, timed

from hf_synlm import NgramForCausalLM, load_grammar
from hf_synlm.trees.sampling import sample_trees


def run(arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--sentences", type=int, default=16_000, help="to train on; 100 more are scored")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    texts = sample_trees(load_grammar(), options.sentences + 100).texts()
    model, tokenizer = NgramForCausalLM.fit(texts[100:], tokenizer="word")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        model.write_arpa(folder / "model.arpa", tokenizer)
        (folder / "test.txt").write_text("\n".join(texts[:100]))
        command = ["-m", "hf_synlm", "surprisal", folder / "test.txt", "--model"]
        commands = [["-c", "import torch"], [*command, folder], [*command, folder / "model.arpa"]]
        rounds = [[timed(run, own)[0] for own in commands] for _ in range(options.repeats + 1)]
    torch, saved, arpa = map(statistics.median, zip(*rounds[1:], strict=True))
    compare(f"a saved trigram of {model.config.nodes:,} n-grams", saved, "import torch", torch)
    compare("its ARPA file", arpa, "import torch", torch)


if __name__ == "__main__":
    main()
