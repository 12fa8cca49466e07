import json
import math
import shlex
from itertools import islice

import numpy as np
import pytest
from references import DictionaryKneserNey
from scipy import stats
from treebanks import conllu, owls

import hf_synlm
from hf_synlm import InputError
from hf_synlm.data.perturbations import PUBLISHED, registered_names

TINY = {"srn": {"hidden_size": 7, "embedding_size": 7}}


@pytest.fixture
def text(synlm, write):
    return write("text.txt", synlm("sample", "-n", 113))


def run(out, **settings):
    return hf_synlm.run_study("impossible", out, **{"jobs": 1, "models": "2gram"} | settings)


def test_each_language_is_measured_as_printed_and_compared_with_its_own_control(
    synlm, text, tmp_path, real_images
):
    flags = shlex.split("--languages shuffle,full-reverse --models 2gram --tokenizer word --seed 3")
    printed = synlm("impossible", text, *flags, "--jobs", 1, "--out", tmp_path / "run")
    bits = {}
    for name in ("original", "shuffle", "no-reverse", "full-reverse"):
        sampled = synlm("sample", "--text", text, "--perturb", name, "--seed", 3)
        lines = [line.split() for line in sampled.splitlines()]
        for fold in range(5):
            test = [words for row, words in enumerate(lines) if row // 10 % 10 == 2 * fold]
            train = [words for row, words in enumerate(lines) if row // 20 % 5 != fold]
            model = DictionaryKneserNey(train, 2)
            steps = [
                (words[:place], word)
                for words in test
                for place, word in enumerate([*words, "</s>"])
            ]
            total = -sum(math.log2(model.probability(*step)) for step in steps)
            bits.setdefault(name, []).append(total / sum(map(len, test)))
    frames = hf_synlm.load_run(tmp_path / "run")
    ours = list(frames["perplexities"]["bits_per_word"])
    assert ours == pytest.approx(np.concatenate(list(bits.values())))
    differences = frames["differences"].set_index("language")
    for name, control in (("shuffle", "original"), ("full-reverse", "no-reverse")):
        gaps = np.subtract(bits[name], bits[control])
        tested = sum(row // 10 % 2 == 0 for row in range(113))
        error = np.sqrt(gaps.var(ddof=1) * (1 / 5 + tested / (4 * 113)))
        low, high = stats.t.interval(0.95, 4, gaps.mean(), error)
        found = differences.loc[name, ["control", "low", "high", "replicates"]]
        assert list(found) == pytest.approx([control, low, high, 5])
        assert f"{(low + high) / 2:+.3f} ± {(high - low) / 2:.3f}" in printed
    assert sorted(set(frames["curves"]["stage"])) == [0.1, 0.25, 0.5, 1]
    assert (tmp_path / "run/report.html").read_text().count("<img") == 2


def test_conllu_adds_the_hops_and_the_report_counts_what_they_leave_out(write, tmp_path):
    path = write(
        "a.conllu",
        "".join(conllu("it X _ _", "is X _ _ be Sing") + owls(4, 4 * row) for row in range(7)),
    )
    frames = run(tmp_path / "run", text=path, folds=0, curve=1, licence="<CC0>")
    assert list(frames["differences"]["language"]) == list(PUBLISHED)
    assert "curves" not in frames
    report = (tmp_path / "run/report.html").read_text()
    assert "<td>no-hop</td><td>28</td><td>7</td><td>336</td>" in report
    assert "Licence: &lt;CC0&gt;" in report


@pytest.mark.usefixtures("short_checks")
def test_seeds_repeat_the_training_on_one_split_and_a_folder_grows(text, tmp_path):
    settings = {"text": text, "folds": 1, "curve": 1, "languages": "even-odd"}
    one_fold = run(tmp_path / "fold", **settings)["perplexities"]
    run(tmp_path / "seeds", seeds=2, models="2gram,srn", architectures=TINY, epochs=1, **settings)
    frames = run(tmp_path / "seeds", languages="local-2")
    rows = frames["perplexities"].query("language != 'local-2'").set_index("model")
    assert set(frames["perplexities"]["fold"]) == {1}
    assert list(rows.loc["2gram", "bits_per_word"]) == list(one_fold["bits_per_word"].repeat(2))
    assert rows.loc["srn", "bits_per_word"].nunique() == 4
    perturbed = frames["differences"].query("language != control")
    intervals = perturbed.set_index(["model", "language"])["low"].notna()
    assert intervals.to_dict() == {
        ("2gram", "local-2"): False,
        ("2gram", "even-odd"): False,
        ("srn", "even-odd"): True,
    }
    with pytest.raises(InputError, match="seed was 1, is now 2"):
        run(tmp_path / "seeds", seed=2, languages="shuffle")


@pytest.mark.usefixtures("no_figures")
def test_a_plugins_language_is_its_studys_alone_and_cannot_change_under_its_name(write, tmp_path):
    def plugin(step):
        code = f"import hf_synlm\nhf_synlm.register_perturbation('mine', lambda x: x[::{step}])"
        return write("mine.py", code)

    settings = {"grammar": "wordorder:LRRRRL", "sentences": 50, "languages": "mine"}
    settings |= {"folds": 0, "curve": 1}
    frames = run(tmp_path / "run", plugins=plugin(1), **settings)
    assert list(frames["differences"]["difference"]) == [0, 0]
    assert registered_names() == []
    with pytest.raises(InputError, match="the language mine has changed"):
        run(tmp_path / "run", plugins=plugin(-1), **settings)


@pytest.mark.usefixtures("short_checks")
def test_the_stock_gpt2_on_subwords_and_rows_that_need_trees_or_a_grammar(synlm, text, tmp_path):
    flags = shlex.split("--models gpt2,2gram-td,oracle --languages original --tokens subwords")
    flags += shlex.split("--folds 0 --epochs 1 --curve 1 --jobs 1")
    for size in ("n_layer=1", "n_embd=16", "n_head=2"):
        flags += ["--set", f"architectures.gpt2.{size}"]
    result = synlm.run("impossible", text, *flags, "--out", tmp_path / "run")
    assert result.out.split()[:4] == ["language", "gpt2", "‡", "2gram-td"]
    for fact in ("No row for oracle", "one flat phrase", "bits per subword"):
        assert fact in result.out + result.err
    description = json.loads((tmp_path / "run/run.json").read_text())
    architecture = description["model_settings"]["gpt2"]["architecture"]
    assert {"model_type": "gpt2", "n_layer": 1}.items() <= architecture.items()
    pieces = synlm("sample", "--text", text, "--tokens", "subwords").split()
    assert (
        description["languages"]["original"]["words"] == len(pieces) > len(text.read_text().split())
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--languages", "word-hop"], "need CoNLL-U"),
        (["--folds", 5], "only the folds 0 to 4"),
        (["--grammar", "wordorder"], "not both"),
        (["--seeds", 2, "--folds", "0,1"], "at most one"),
        (["--tokens", "subwords", "--tokenizer", "bpe"], "no tokenizer applies"),
        (["--keep-splits"], "train, dev or test"),
    ],
)
def test_wrong_settings_are_refused_before_anything_is_written(synlm, text, tmp_path, flags, cause):
    assert cause in synlm.refuses("impossible", text, *flags, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("no_figures")
def test_a_diverged_run_is_left_out_even_of_two_folds(text, tmp_path):
    run(tmp_path / "run", text=text, folds="0,1", curve=1, languages="even-odd")
    journal = tmp_path / "run/results.jsonl"
    lines = [json.loads(line) for line in journal.read_text().splitlines()]
    perturbed = next(line for line in lines if "even-odd" in line["key"])
    perturbed["result"][0] |= {"perplexity": 5e4, "bits_per_word": 30}
    journal.write_text("".join(json.dumps(line) + "\n" for line in lines))
    found = hf_synlm.load_run(tmp_path / "run")["differences"].set_index("language").loc["even-odd"]
    assert found.replicates == 1 and abs(found.difference) < 5


@pytest.mark.parametrize("seeds", [None, 2])
def test_a_contrast_over_replicates_is_widened_only_if_they_are_folds(seeds, tmp_path):
    description = {"format_version": 4, "study": "impossible", "commands": [], "config": {}}
    description |= {"model_settings": {}, "test_over_train": 1 / 8}
    description["settings"] = {"seeds_on_fold": 0 if seeds else None}
    (tmp_path / "run.json").write_text(json.dumps(description))
    (tmp_path / "results.jsonl").touch()
    table = tmp_path / "perplexities.csv"
    table.write_text("replicate,language,bits\n0,a,3\n0,b,1\n1,a,5\n1,b,2\n")
    found = hf_synlm.contrast(table, "language: a vs b", value="bits", over="replicate")
    plain = stats.ttest_rel([3, 5], [1, 2]).statistic
    assert found["t"][0] == pytest.approx(plain if seeds else plain / math.sqrt(1 + 2 / 8))


@pytest.mark.usefixtures("no_figures")
def test_an_ngram_that_cannot_see_the_word_before_gets_a_warning(synlm, write, tmp_path):
    """Each word is three letters of an alphabet that leaves no room for merges, and its end."""
    words = (chr(0x4E00 + number % 601) * 3 for number in range(3_000))
    text = write("t.txt", "\n".join(" ".join(islice(words, 3)) for _ in range(1_000)))
    flags = ["--languages", "shuffle", "--models", "2gram,4gram", "--folds", "0"]
    printed = synlm("impossible", text, *flags, "--out", tmp_path / "run")
    assert "so many pieces that 2gram can see less" in printed


def test_verbs_of_sentences_that_are_not_printed_do_not_hide_the_warning(synlm, write):
    bank = write("t.conllu", conllu("Hello INTJ 0 root") + owls(1))
    flags = ["--perturb", "no-hop", "--tokens", "subwords", "-n", 1]
    assert "has a verb to mark" in synlm.run("sample", "--text", bank, *flags).err
