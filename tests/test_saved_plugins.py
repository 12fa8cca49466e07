"""`reading` and `train` open a model whose class comes from a plugin."""

import json

import numpy as np
import pandas as pd
import pytest

import hf_synlm
from hf_synlm.models import user_models

pytestmark = [
    pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning"),
    pytest.mark.usefixtures("no_figures", "short_checks"),
]

PLUGIN = """
import hf_synlm, transformers

class Sharpened(transformers.GPT2LMHeadModel):
    def forward(self, input_ids, **unused):
        logits = super().forward(input_ids).logits
        return transformers.modeling_outputs.CausalLMOutput(logits={} * logits)

hf_synlm.register_model("sharp", Sharpened, config=dict(n_embd=4, n_layer=1, n_head=1))
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    home = tmp_path_factory.mktemp("plugged")
    plugin = home / "mine.py"
    plugin.write_text(PLUGIN.format(9))
    small = {"grammar": "sixorders", "orders": "SOV", "folds": 0, "sentences": 30, "jobs": 1}
    training = {"epochs": 1, "whole_sentences": True, "save_models": True}
    hf_synlm.run_study("wordorder", home, models="sharp", plugins=plugin, **small, **training)
    return home / "models/sharp/fold0/SOV"


@pytest.fixture
def text(saved, synlm, write):
    user_models.USER_CLASSES.clear()
    return write("text.txt", synlm("sample", "--grammar", "sixorders", "--order", "SOV", "-n", 60))


def test_reading_scores_with_the_plugin_as_it_is_now(saved, text, synlm, write, tmp_path):
    rows = [
        (item, zone, word)
        for item, line in enumerate(text.read_text().splitlines())
        for zone, word in enumerate(line.split(), 1)
    ]
    table = pd.DataFrame(rows, columns=["item", "zone", "word"])
    random = np.random.RandomState(0)
    table["rt"] = random.normal(300, 20, len(table))
    table["frequency"] = random.uniform(2, 6, len(table))
    table.to_csv(tmp_path / "times.csv", index=False)
    command = ["reading", tmp_path / "times.csv", "--out", tmp_path / "run", "--model", saved]
    command += ["--group=item", "--item=item", "--position=zone", "--response=rt"]
    command += ["--frequency=frequency", "--spillover=0"]
    assert "add --plugins FILE" in synlm.refuses(*command)

    found = []
    for sharpness in (9, 2):
        plugin = write("mine.py", PLUGIN.format(sharpness))
        synlm(*command, "--plugins", plugin)
        found.append(pd.read_csv(tmp_path / "run/words.csv")["SOV_surprisal"].to_numpy())
        words = hf_synlm.surprisal(text, saved, plugins=plugin).query("token != '</s>'")
        assert found[-1] == pytest.approx(words.surprisal.to_numpy(), abs=1e-4)
    assert abs(found[0] - found[1]).max() > 0.1


def test_train_evaluates_and_goes_on_training(saved, text, synlm, write, tmp_path):
    plugin = write("mine.py", PLUGIN.format(9))
    lines = text.read_text().splitlines(keepends=True)
    train, validation = write("a.txt", "".join(lines[:40])), write("b.txt", "".join(lines[40:]))
    command = ["train", "--model_name_or_path", saved, "--validation_file", validation, "--do_eval"]
    assert "add --plugins FILE" in synlm.refuses(*command, "--output_dir", tmp_path / "before")

    def perplexity(out, *flags):
        synlm(*command, "--plugins", plugin, "--output_dir", tmp_path / out, *flags)
        return json.loads((tmp_path / out / "eval_results.json").read_text())["perplexity"]

    training = ["--do_train", "--train_file", train, "--max_steps", 5, "--learning_rate", 0.01]
    assert perplexity("after", *training) < perplexity("before")


def test_a_file_of_flags_cannot_name_a_plugin(synlm, write, tmp_path):
    write("theirs.py", "raise SystemExit('it ran')")
    flags = write("flags.yaml", "plugins: theirs.py\nmodel_name_or_path: model\ndo_eval: true")
    assert "add --plugins theirs.py" in synlm.refuses("train", flags, "--output_dir", tmp_path)
