"""Running aistairc/rnng-pytorch's scripts, and reading the speeds that they report."""

import os
import re
import subprocess
import sys

from hf_synlm.trees.treebank import bracketed


class Peer:
    def __init__(self, checkout, folder, train, device, threads):
        self.checkout, self.folder, self.threads = checkout, folder, threads
        self.device = device.partition(":")[0]
        for name, trees in (("train", train), ("valid", train.first(10))):
            # It wants a tag over every word, and drops the tags.
            lines = (re.sub(r"(?<= )([^\s()]+)", r"(T \1)", line) for line in bracketed(trees))
            (folder / f"{name}.trees").write_text("\n".join(lines) + "\n")
        self._run(
            "preprocess.py --trainfile train.trees --valfile valid.trees --testfile valid.trees "
            "--outputfile data --unkmethod subword --vocabsize 512 --jobs 1 --seqlength 10000"
        )

    def _run(self, line):
        script, *arguments = line.split()
        command = [sys.executable, (self.checkout / script).resolve(), *arguments]
        environment = os.environ | {"OMP_NUM_THREADS": str(self.threads)}
        finished = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        if finished.returncode:
            sys.exit(f"{script} failed:\n{finished.stderr[-3000:]}")
        return finished.stderr

    def train(self, strategy, recipe):
        """Train the peer, and return its sentences per second in the last epoch."""
        name = "top_down" if strategy == "td" else "in_order"
        log = self._run(
            "train.py --train_file data-train.json --val_file data-val.json --fixed_stack "
            f"--sp_model data-spm.model --strategy {name} --device {self.device} "
            f"--batch_size {recipe.batch_size} --lr {recipe.learning_rate} "
            f"--num_epochs {recipe.epochs}"
        )
        return float(re.findall(r"Throughput: (\S+)", log)[-1])

    def search(self, test, beam, batch_size):
        """Run the peer's search, and return its seconds and its perplexity per word."""
        (self.folder / "test.txt").write_text("\n".join(test.texts()) + "\n")
        self._run(
            f"beam_search.py --test_file test.txt --device {self.device} --beam_size {beam.size} "
            f"--word_beam_size {beam.word_size} --shift_size {beam.fast_track} "
            f"--batch_size {batch_size} --batch_token_size {30 * batch_size}"
        )
        found = re.search(
            r"perplexity: (\S+) Time: (\S+)", (self.folder / "surprisals.txt").read_text()
        )
        return float(found[2]), float(found[1])
