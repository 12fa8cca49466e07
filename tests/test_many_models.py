"""Several models at once, their revisions, and scores of acceptability."""

import copy
import io
import math

import numpy as np
import pandas as pd
import pytest
from reading_data import TIMES, contents
from reading_data import run as run
from test_loading import publish as publish

import hf_synlm
from hf_synlm import InputError, NgramForCausalLM
from hf_synlm.evaluation.suites.figure import suites_figure
from hf_synlm.evaluation.suites.files import read_suites
from hf_synlm.evaluation.suites.outcomes import outcomes_of
from hf_synlm.evaluation.suites.proportions import mean_interval
from hf_synlm.models.language_model import Method
from hf_synlm.models.loading import grammar_model

COMMITS = {"step1": "1" * 40, "step2": "2" * 40, "main": "2" * 40}


def unigram(path, **probabilities):
    """An ARPA file whose end of sentence costs 2 bits."""
    entries = {"<s>": 1e-9, "</s>": 1 / 4, "<unk>": 1e-3} | probabilities
    lines = [f"{math.log10(probability):.12f} {word}" for word, probability in entries.items()]
    header = ["\\data\\", f"ngram 1={len(lines)}", "\\1-grams:"]
    path.write_text("\n".join([*header, *lines, "\\end\\"]))
    return str(path)


@pytest.fixture
def models(tmp_path):
    """Under the first, a costs 1 bit and b 3. Under the second, a costs 3 bits and b 2."""
    first = unigram(tmp_path / "x.arpa", a=1 / 2, b=1 / 8)
    second = unigram(tmp_path / "y.arpa", a=1 / 8, b=1 / 4)
    return first, second


def test_several_models_give_each_ones_rows_in_turn(synlm, write, models):
    path = write("t.csv", "item,text\n1,a b\n2,b\n")
    flags = ["--column", "text", "--model", models[0], "--model", models[1]]
    found = pd.read_table(io.StringIO(synlm("surprisal", path, *flags)))
    assert list(found.columns[:4]) == ["item", "text", "model", "sentence_id"]
    assert list(found.model) == [models[0]] * 5 + [models[1]] * 5
    assert list(found.surprisal) == pytest.approx([1, 3, 2, 3, 2, 3, 2, 2, 2, 2])
    assert "model" not in hf_synlm.surprisal(["a"], [models[0]])
    assert "no such folder" in synlm.refuses("surprisal", path, *flags, "--model", "./nosuch")


def test_two_models_of_one_name_stay_apart():
    models = [hf_synlm.load_model(NgramForCausalLM.fit([text])) for text in ("a a b", "a b b")]
    assert hf_synlm.surprisal(["a"], models).model.nunique() == 2
    pairs = pd.DataFrame({"good": ["a a"], "bad": ["b b"]})
    by_model = hf_synlm.suite(pairs, models).groupby("model", sort=False)
    assert by_model.correct.max().tolist() == [1, 0]


def test_slor_is_the_unigrams_bits_minus_the_models_over_its_tokens(models):
    found = hf_synlm.surprisal(
        ["a a b", "b"], models[0], by="sentence", unigram=models[1], prompt="a"
    )
    assert list(found.tokens) == [3, 1]
    assert list(found.slor) == pytest.approx([(8 - 5) / 3, (2 - 3) / 1])
    with pytest.raises(InputError, match="needs --by sentence"):
        hf_synlm.surprisal(["a"], models[0], unigram=models[1])


def test_slor_is_refused_if_the_model_has_no_start_token(tiny_pretrained, models):
    network, tokenizer = tiny_pretrained("distilbert/distilgpt2")
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.bos_token = tokenizer.eos_token = None
    options = {"model": (network, tokenizer), "by": "sentence", "unigram": models[0]}
    with pytest.raises(InputError, match="--start-with"):
        hf_synlm.surprisal(["b a"], **options)
    # After a prompt, the sentence's own first word has a surprisal.
    assert hf_synlm.surprisal(["b a"], prompt="a", **options).slor.notna().all()


def test_tokens_are_the_models_own(tiny_pretrained, models):
    model = tiny_pretrained("distilbert/distilgpt2")
    text = "a blicket wugs"
    with pytest.warns(hf_synlm.InputWarning, match="does not know 2 of 3 words"):
        [row] = hf_synlm.surprisal([text], model, by="sentence", unigram=models[0]).itertuples()
    assert row.tokens == len(model[1](text).input_ids) > row.words
    assert row.slor == pytest.approx((1 + 2 * math.log2(1000) + 2 - row.surprisal) / row.tokens)


def test_normalised_pairs_are_compared_by_bits_a_token(synlm, write, models, tmp_path):
    path = write("p.csv", "good,bad\na a a a,b\nb,a a a a a b\n")
    flags = ["--model", models[0], "--regions", tmp_path / "r.csv"]
    synlm("suite", path, *flags)
    assert list(pd.read_csv(tmp_path / "r.csv").correct[::2]) == [0, 1]
    assert "by bits per token" in synlm("suite", path, *flags, "--normalise", "tokens")
    regions = pd.read_csv(tmp_path / "r.csv")
    assert list(regions.surprisal) == pytest.approx([1, 3, 3, 8 / 6])
    assert list(regions.correct[::2]) == [1, 0]


def test_each_two_models_are_compared_by_mcnemars_exact_test(synlm, write, models, tmp_path):
    from statsmodels.stats.contingency_tables import mcnemar
    from statsmodels.stats.multitest import multipletests

    # The first model alone gets a,b right, the second alone b,a; both get a,a a.
    rows = ["a,b,one"] * 9 + ["b,a,one"] * 2 + ["a,a a,one"] * 5 + ["b,a,two"] * 3 + ["a,a a,three"]
    path = write("p.csv", "\n".join(["good,bad,kind", *rows]))
    flags = ["--group", "kind", "--model", ",".join(models), "--comparisons", tmp_path / "c.csv"]
    assert "McNemar" in synlm("suite", path, *flags)
    found = pd.read_csv(tmp_path / "c.csv").set_index("suite")
    counts = {"one": (9, 2), "two": (0, 3), "three": (0, 0), "overall": (9, 5)}
    expected = [mcnemar([[0, a], [b, 0]], exact=True).pvalue for a, b in counts.values()]
    assert list(zip(found.only_a, found.only_b, strict=True)) == list(counts.values())
    assert list(found.p_value) == pytest.approx(expected)
    corrected = [*multipletests(expected[:3], method="holm")[1], expected[3]]
    assert list(found.p_corrected) == pytest.approx(corrected)
    frame = hf_synlm.suite(path, models, group="kind")
    assert list(frame[f"p_against_{models[0]}"].dropna()) == pytest.approx(expected)


def test_the_figure_has_the_difference_within_each_pair(write):
    grammar = grammar_model(write("g.gr", "4 ROOT a\n2 ROOT b\n1 ROOT c\n1 ROOT d\n"))
    suites = read_suites(write("p.csv", "good,bad\na,c\nc,b\nb,d\n"))
    [axes] = suites_figure([outcomes_of(grammar, suites, Method(), keeps_regions=True)]).axes
    assert list(axes.collections[0].get_offsets()[:, 0]) == pytest.approx([2, -1, 1])


def test_the_interval_of_a_mean_of_suites_holds_its_level():
    random = np.random.default_rng(0)
    coverages = []
    widths = []
    for _ in range(200):
        items = random.choice([5, 5, 6, 10, 20, 40, 60], random.choice([2, 3, 5, 10, 30]))
        accuracies = random.choice(
            [
                random.uniform(0.5, 1, len(items)),
                np.full(len(items), random.uniform(0.5, 0.99)),
                random.beta(8, 0.6, len(items)),
                np.where(items <= 10, random.uniform(0.4, 0.9), 0.99),
            ]
        )
        correct = random.binomial(items, accuracies, (3_000, len(items)))
        low, high = mean_interval(correct, items)
        coverages.append(np.mean((low <= accuracies.mean()) & (accuracies.mean() <= high)))
        widths.append(np.mean(high - low) / (2 * 1.96 * (correct / items).mean(axis=1).std()))
    assert min(coverages) >= 0.935
    assert np.median(widths) < 1.3


@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
def test_a_revisions_commit_is_recorded_with_the_results(publish, run, tmp_path, checkpoints):
    for revision, family in {"step1": "transformer", "step2": "lstm", "main": "lstm"}.items():
        publish(checkpoints(family), revision, COMMITS[revision])
    models = ["lab/model@step1", "lab/model@step2"]
    commits = {name: COMMITS[name.partition("@")[2]] for name in models}
    scored = hf_synlm.surprisal(["a"], models)
    assert scored.surprisal[0] == hf_synlm.surprisal(["a"], checkpoints("transformer")).surprisal[0]
    accuracies = hf_synlm.suite(pd.DataFrame({"good": ["a"], "bad": ["of"]}), models)
    fits = run(TIMES, tmp_path / "out", model=models, predictor=None)["fits"]
    for frame in (scored, accuracies, fits):
        assert dict(zip(frame.model, frame.commit, strict=True)) == commits

    before = contents(tmp_path / "out")
    with pytest.raises(InputError, match="the revision step3"):
        hf_synlm.reading(out=tmp_path / "out", model="lab/model@main,lab/model@step3", log=True)
    assert contents(tmp_path / "out") == before
    # A branch that has moved is scored again.
    publish(checkpoints("lstm"), "step1", COMMITS["step2"])
    fits = hf_synlm.reading(out=tmp_path / "out", model=models[0])["fits"]
    assert fits.commit.nunique() == fits.delta_loglik.round(9).nunique() == 1
