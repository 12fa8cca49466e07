"""The contract of `LanguageModel`, which every family inherits by a line in FAMILIES."""

import math

import numpy as np
import pytest
import torch

import hf_synlm
from hf_synlm import InputError, Method, load_model
from hf_synlm.grammar.loading import load_grammar
from hf_synlm.models.neural.costs import costs_at
from hf_synlm.models.oracle.language_model import GrammarModel
from hf_synlm.search.beam import Beam

FAMILIES = ["3gram", "4gram-lc", "arpa", "lstm", "srn-td", "transformer", "gpt2", "pretrained"]
FAMILIES += ["rnng-td", "tg-td", "windowed", "neural_windowed"]
pytestmark = pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
NARROW = {"beam_size": 4, "word_beam_size": 2}


@pytest.fixture(scope="module", params=FAMILIES)
def family(request, checkpoints, tiny_pretrained, tmp_path_factory):
    """A model, and three sentences that it can read."""
    sentences = sorted(hf_synlm.sample(n=20, order="LLLLLL"), key=len)[:3]
    if request.param == "pretrained":
        return load_model(tiny_pretrained("distilbert/distilgpt2")), sentences
    if request.param == "arpa":
        model, tokenizer = hf_synlm.NgramForCausalLM.fit(sentences)
        path = tmp_path_factory.mktemp("arpa") / "lm.arpa"
        model.write_arpa(path, tokenizer)
        return load_model(path), sentences
    if "windowed" in request.param:
        sentences = hf_synlm.sample(n=3, grammar="memory:111")
    return load_model(checkpoints(request.param)), sentences


def test_tokens_cover_each_text_in_order_and_have_costs(family):
    model, sentences = family
    scores = model.score(sentences, Method(beam=Beam(size=4, word_size=2)))
    spans, names = scores.tokens.spans, scores.tokens.names()
    assert len(scores.bits) == len(names) + len(sentences) == len(spans.starts) + len(sentences)
    assert (scores.bits >= 0).all() and np.isfinite(scores.bits).all() and scores.bits.sum() > 1
    for number, sentence in enumerate(sentences):
        places = slice(*spans.offsets[number : number + 2])
        assert (np.diff(spans.ends[places]) >= 0).all()
        own_spans = list(zip(spans.starts[places], spans.ends[places], strict=True))
        covered = {at for span in own_spans for at in range(*span)}
        assert covered >= {at for at, letter in enumerate(sentence) if letter != " "}
        for name, (start, end) in zip(names[places], own_spans, strict=True):
            assert name.strip("Ġ▁") in ("", sentence[start:end].strip())


def test_a_text_costs_the_same_alone_and_among_others(family):
    model, sentences = family
    together = hf_synlm.surprisal(sentences, model, **NARROW)
    alone = hf_synlm.surprisal(sentences[1:2], model, batch_size=1, **NARROW)
    assert list(together.surprisal[together.sentence_id == 2]) == pytest.approx(
        list(alone.surprisal), abs=1e-3
    )


def test_tokens_words_and_sentences_have_one_total(family):
    model, sentences = family
    tokens, words, whole = (
        hf_synlm.surprisal(sentences[:2], model, by=by, word_ends=False, **NARROW)
        for by in ("token", "word", "sentence")
    )
    assert list(tokens.groupby(["sentence_id", "word_id"]).surprisal.sum()) == pytest.approx(
        list(words.surprisal)
    )
    assert list(words.groupby("sentence_id").surprisal.sum()) == pytest.approx(
        list(whole.surprisal)
    )


def test_what_a_model_cannot_do_is_refused(family):
    model, sentences = family
    with pytest.raises(InputError, match="at least one word"):
        model.score([" "])
    if "entropy" not in model.abilities:
        with pytest.raises(InputError, match="cannot give the measure entropy"):
            model.score(sentences, Method(measures=("entropy",)))
        return
    scores = model.score(sentences, Method(measures=("entropy", "renyi_entropy")))
    assert 0 <= scores.measures["entropy"].min() < scores.measures["entropy"].mean()
    assert (scores.measures["renyi_entropy"] >= scores.measures["entropy"] - 1e-5).all()
    assert list(model.score(sentences, Method(measures=("entropy",))).measures) == ["entropy"]


def test_a_words_entropies_are_those_of_its_first_token(tiny_pretrained):
    model, tokenizer = pair = tiny_pretrained("distilbert/distilgpt2")
    encoded = tokenizer("Zebras outrun us")
    firsts = [encoded.word_to_tokens(word).start for word in range(3)]
    logits = model(torch.tensor([[50256, *encoded.input_ids]])).logits[0].detach()
    following = logits[[*firsts, -1]].double().softmax(-1)
    found = hf_synlm.surprisal(["Zebras outrun us"], pair, measures=["entropy", "renyi_entropy"])
    assert list(found.entropy) == pytest.approx(
        (-following * following.log2()).sum(1).tolist(), abs=1e-4
    )
    assert list(found.renyi_entropy) == pytest.approx(
        (2 * following.sqrt().sum(1).log2()).tolist(), abs=1e-4
    )


def test_a_grammars_entropies_are_of_whole_words(write):
    grammar = write("g.gr", "1 ROOT a b\n1 ROOT a c\n2 ROOT a\n")
    found = hf_synlm.surprisal(["a b"], grammar=grammar, measures="entropy,renyi_entropy")
    assert list(found.entropy) == pytest.approx([0, 1.5, 0])
    assert list(found.renyi_entropy) == pytest.approx([0, 2 * math.log2(1 + math.sqrt(0.5)), 0])


def test_an_ngrams_limited_context_is_a_sentence_of_those_words():
    model = load_model(hf_synlm.NgramForCausalLM.fit(["a b c d", "b c a", "c d b a"], order=4))
    limited = hf_synlm.surprisal(["a b c d"], model, context_words=1).surprisal
    fragments = [hf_synlm.surprisal([text], model).surprisal for text in ("a b", "b c", "c d", "d")]
    assert list(limited) == pytest.approx([fragments[0][0], *(bits[1] for bits in fragments)])
    with pytest.raises(InputError, match="--context-words is for"):
        hf_synlm.surprisal(["a"], grammar="wordorder", context_words=1)


def test_a_limited_context_splits_words_as_the_whole_sentence_does():
    training = ["Mr. Lee said “ no ” .", "the U.S. army came ."]
    model = load_model(hf_synlm.NgramForCausalLM.fit(training, tokenizer="word"))
    texts = ['Mr. Lee said "no".', "the U.S. army came."]
    limited, whole = (
        hf_synlm.surprisal(texts, model, context_words=limit).surprisal for limit in (50, None)
    )
    assert list(limited) == pytest.approx(list(whole))


@pytest.mark.parametrize("words", [40, pytest.param(None, marks=pytest.mark.reproduction)])
def test_a_storys_predictors_equal_the_independent_ones(shared, pretrained, words):
    import pandas as pd

    model = load_model(pretrained("distilbert/distilgpt2"))
    expected = pd.read_csv(shared / "expected/stories-distilgpt2.csv", keep_default_na=False)
    story = expected[["item", "zone", "word"]].iloc[: words and words + 1]
    layout = {"column": "word", "group": "item", "position": "zone", "by": "region"}
    found = hf_synlm.surprisal(story, model, measures="entropy", **layout)
    found["plain_sum"] = hf_synlm.surprisal(story, model, word_ends=False, **layout).surprisal
    found["plain_sum_2_words"] = hf_synlm.surprisal(
        story, model, word_ends=False, context_words=2, **layout
    ).surprisal
    for column in ("surprisal", "entropy", "plain_sum", "plain_sum_2_words"):
        np.testing.assert_allclose(
            found[column][:words], expected[column][:words], atol=1e-3, err_msg=column
        )


def test_a_method_takes_its_measures_as_one_string(write):
    path = write("small.cfg", "S -> A B\nA -> 'a' | 'b'\nB -> 'c' | 'd'\n")
    model = GrammarModel("grammar", load_grammar(str(path)))
    scores = model.score(["a c"], Method(measures="entropy"))
    assert scores.measures["entropy"] == pytest.approx([1, 1, 0])


@pytest.mark.filterwarnings("ignore:.*trained without punctuation")
def test_punctuation_that_a_model_does_not_read_is_no_context(write):
    unigrams = "-99 <s> 0\n-1 </s>\n-3 <unk> 0\n-0.5 a 0\n-0.5 b 0"
    bigrams = "-0.1 <s> a\n-0.2 a b\n-0.3 b </s>"
    sections = f"ngram 1=5\nngram 2=3\n\n\\1-grams:\n{unigrams}\n\n\\2-grams:\n{bigrams}"
    model = write("bigram.arpa", f"\\data\\\n{sections}\n\n\\end\\\n")
    texts = ["- a , , b .", "a b"]
    # A bigram model needs just one word, so the limit must change nothing.
    whole, limited = (
        hf_synlm.surprisal(texts, model, drop_punctuation=True, context_words=limit).surprisal
        for limit in (None, 1)
    )
    assert limited.tolist() == pytest.approx(whole.tolist())
    assert (limited[:7] * np.log10(2)).tolist() == pytest.approx([0, 0.1, 0, 0, 0.2, 0, 0.3])


def test_an_entropy_skips_impossible_tokens_but_not_broken_logits():
    logits = torch.tensor([[0, 0, -torch.inf], [0, torch.nan, 0]])
    costs = costs_at(logits, np.arange(2), np.zeros(2, int), measures=["entropy"])
    np.testing.assert_allclose(costs.measure("entropy"), [1, np.nan])
