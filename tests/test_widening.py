"""The beam that widens until it settles, against enumeration and on hidden deep readings."""

import math

import numpy as np
import pytest
import torch
from scoring import forest_of, language_model, parses_of
from test_parser_measures import MEASURES, enumerated_measures
from test_search import built, summed_prefixes, trees_within_limits

import hf_synlm
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import train_subwords
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.io.notes import kept_notes
from hf_synlm.models.base import record_reading
from hf_synlm.models.language_model import Method
from hf_synlm.models.registry import Registry
from hf_synlm.search.beam import Beam, WideningBeam
from hf_synlm.trees.forest import Forest

LABELS = "WXYZ"


def left_branching(labels):
    """Each node ends in the word that names its label, but must be opened before the first word."""
    tree = "a"
    for label in labels:
        tree = f"({label} {tree} {label.lower()})"
    return f"(ROOT {tree})"


@pytest.fixture(scope="module")
def deep():
    """A top-down n-gram, and its encoding. Each further node costs 3 bits before the first word."""
    generator = np.random.default_rng(0)
    depths = generator.geometric(0.5, 3_000).clip(max=8)
    forest = forest_of([left_branching(generator.choice(list(LABELS), depth)) for depth in depths])
    design = Registry().design("3gram-td")
    encoding = Encoding.covering(train_subwords("word", forest), design.strategy, forest)
    model = design.architecture.fitted(design.fields, encoding, encoding.encode(forest))
    record_reading(model, encoding, 64)
    return model, encoding


def table_of(deep, sentences, **options):
    return hf_synlm.surprisal(sentences, (deep[0], deep[1].hf_tokenizer()), **options)


def bits_of(deep, sentence, beam):
    [parse] = parses_of(*deep, Forest.flat([sentence.split()]), beam)
    return -np.diff(parse.log_prefixes, prepend=0) / math.log(2)


@pytest.mark.filterwarnings("ignore:the widest search")
def test_the_default_keeps_a_deep_reading_that_the_papers_beam_loses(deep, tmp_path, write, synlm):
    sentence, tree = "a w x y z x", left_branching("WXYZX")
    [gold] = table_of(deep, [tree], by="sentence").surprisal
    [papers] = table_of(deep, [sentence], by="sentence", word_beam_size=10).surprisal
    [found] = table_of(deep, [sentence], by="sentence").surprisal
    assert papers > gold + 5 and found == pytest.approx(gold, abs=0.1)
    deep[0].save_pretrained(tmp_path)
    deep[1].hf_tokenizer().save_pretrained(tmp_path)
    flags = write("text.txt", sentence), "--model", tmp_path
    assert synlm("parse", *flags).strip() == tree
    assert synlm("parse", *flags, "--word-beam-size", 10).strip() != tree
    header = synlm("surprisal", *flags).splitlines()[0]
    assert header.split("\t")[-2:] == ["surprisal", "search_gap"]


def test_each_word_takes_the_first_width_from_which_it_and_those_before_it_have_settled(deep):
    sentences = ["a w", "a w x y z x", "a z y", "a x x y w z z w"]
    beam, taken = WideningBeam(), set()
    with kept_notes(passed_on=False) as notes:
        table = table_of(deep, sentences)
    for number, sentence in enumerate(sentences, 1):
        bits = [bits_of(deep, sentence, width) for width in beam.widths()]
        gaps, level = abs(np.diff(bits, axis=0)), 1
        for place, row in enumerate(table[table.sentence_id == number].itertuples()):
            while level < beam.widenings and gaps[level - 1, place] > beam.tolerance:
                level += 1
            taken.add(level)
            assert row.surprisal == pytest.approx(bits[level][place])
            assert row.search_gap == pytest.approx(gaps[level - 1, place], abs=1e-9)
    assert taken == {1, 2}
    assert f"still moved {(table.search_gap > 1).sum()} of {len(table)} words" in notes[-1]


@pytest.mark.parametrize("name", ["3gram-td", "rnng-td", "srnng-lc"])
def test_no_value_depends_on_later_words(name, deep):
    words = ["a", "w", "x", "y", "z", "x"] if name == "3gram-td" else ["a", "cab", "a"]
    model = deep if name == "3gram-td" else built(name, trees_within_limits(name[-2:]))
    beam = WideningBeam() if name == "3gram-td" else WideningBeam(size=160, word_size=160)
    texts = [" ".join(words[:length]) for length in range(1, len(words) + 1)]
    with kept_notes(passed_on=False):
        scores = language_model(*model).score(texts, Method(beam=beam, measures=tuple(MEASURES)))
    for values in (scores.bits, *scores.measures.values()):
        *beginnings, whole = np.split(values, scores.offsets[1:-1])
        for beginning in beginnings:
            np.testing.assert_allclose(beginning[:-1], whole[: len(beginning) - 1], atol=1e-4)


@pytest.mark.parametrize("name", ["rnng-lc", "lstm-bu"])
def test_a_widening_beam_reaches_enumeration(name):
    forest = trees_within_limits(name[-2:])
    model, encoding = built(name, forest)
    beam = WideningBeam(size=4**7, word_size=4**7, margin=40, widenings=7, tolerance=1e-5)
    texts = CorpusTexts(forest.first(1))
    method = Method(trees="search", beam=beam, measures=tuple(MEASURES))
    scores = language_model(model, encoding).score(texts, method)
    prefixes, _ = summed_prefixes(model, encoding, forest)
    np.testing.assert_allclose(-scores.nats.cumsum(), prefixes, atol=1e-3)
    found = np.column_stack([scores.measure_of_spans(name, texts.words) for name in MEASURES])
    np.testing.assert_allclose(found, enumerated_measures(model, encoding, forest), atol=1e-3)


def test_a_margin_keeps_just_the_readings_within_it():
    """With equally likely actions and subwords, a reading of the first word costs by its nodes."""
    forest = trees_within_limits("td")
    model, encoding = built("rnng-td", forest)
    with torch.no_grad():
        model.embedding.weight.zero_()
        for weight in (model.word_bias, *model.action_head.parameters()):
            weight.zero_()
    [parse] = parses_of(model, encoding, Forest.flat([["a"]]), WideningBeam(margin=7))
    # SHIFT, two NTs and REDUCE cost 2 bits each. So 7 bits allow the 2 + 4 + 8 runs of up to
    # three NTs.
    word = 1 / 4 / (len(encoding.subwords.pieces) - 3)
    first = Encoding(encoding.subwords).encode(Forest.flat([["a"]])).lengths[0]
    expected = math.log((2 / 4 + 4 / 16 + 8 / 64) * word**first)
    assert parse.log_prefixes[first - 1] == pytest.approx(expected)


def test_a_fixed_beams_gap_is_from_a_quarter_of_its_width(deep):
    sentence, fixed = "a w x y z", {"beam_size": 80, "word_beam_size": 40}
    moved = bits_of(deep, sentence, Beam(size=80, word_size=40, fast_track=4))
    moved -= bits_of(deep, sentence, Beam(size=20, word_size=10, fast_track=1))
    assert moved.min() < -1
    by_word = table_of(deep, [sentence], **fixed)
    np.testing.assert_allclose(by_word.search_gap, abs(moved), atol=1e-9)
    by_sentence = table_of(deep, [sentence], by="sentence", **fixed)
    assert by_sentence.search_gap[0] == pytest.approx(abs(moved.sum()))
    for by in ("word", "sentence"):
        assert table_of(deep, [sentence], word_beam_size=1, by=by).search_gap.isna().all()


def test_guides_follow_their_sentences_into_wider_searches(deep):
    trees = [left_branching(labels) for labels in ("W", "XXYWZZ", "Y", "WXYZXY")]
    texts = forest_of(trees).texts()
    with kept_notes(passed_on=False):
        gold = table_of(deep, trees, by="sentence").surprisal
        plain, guided = (
            table_of(deep, texts, by="sentence", guide=guide) for guide in (None, trees)
        )
        alone = [table_of(deep, [text], by="sentence", guide=trees).surprisal[0] for text in texts]
    np.testing.assert_allclose(guided.surprisal, alone)
    assert (guided.surprisal < gold + 0.01).all()
    assert plain.surprisal[1] > gold[1] + 1
