"""Beam entropy, actions and stack depth, against enumeration and against counts made by hand."""

from collections import defaultdict

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy
from scoring import forest_of, language_model
from test_search import ATTACHMENTS, built, forward_nats, trees_within_limits

import hf_synlm
from hf_synlm.data.subwords import END
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.models.language_model import Method

MEASURES = ["beam_entropy", "actions", "stack_depth"]


def enumerated_measures(model, encoding, forest):
    """The measures over the distinct prefixes of all these trees, from the tokens' spellings.

    The result has a row for each word and the end, and a column for each of MEASURES.
    """
    sequences, is_bottom_up = encoding.encode(forest), encoding.strategy == "bu"
    ended, beams = sequences.ended_by(END), defaultdict(dict)
    costs = np.split(forward_nats(model, sequences), ended.offsets[1:-1])
    for ids, nats in zip(ended, costs, strict=True):
        word = actions = depth = 0
        for place, token in enumerate(ids):
            name = encoding.tokens[token]
            if name.startswith("NT("):
                actions, depth = actions + 1, depth + 1
            elif name.startswith("REDUCE"):
                actions, depth = actions + 1, depth - (int(name[7]) - 1 if is_bottom_up else 1)
            elif token not in encoding.subwords.inner_pieces:
                depth += is_bottom_up and token != END
                beams[word][tuple(ids[: place + 1])] = -nats[: place + 1].sum(), actions, depth
                word, actions = word + 1, 0
    rows = []
    for beam in beams.values():
        scores, actions, depths = np.array(list(beam.values())).T
        shares = softmax(scores)
        rows.append([entropy(shares, base=2), shares @ actions, shares @ depths])
    return np.array(rows)


@pytest.mark.parametrize("name", ["rnng-td", "srnng-lc", "3gram-td", "lstm-lc", "lstm-bu"])
def test_a_wide_beams_measures_equal_enumeration(name):
    forest = trees_within_limits(name[-2:])
    model, encoding = built(name, forest)
    assert len(encoding.subwords.split(("cab",)).tokens) > 1
    wide = {"beam_size": 100_000, "word_beam_size": 100_000}
    pair = model, encoding.hf_tokenizer()
    table = hf_synlm.surprisal(["b", forest.texts()[0]], pair, measures=MEASURES, **wide)
    found, expected = table[table.sentence_id == 2], enumerated_measures(model, encoding, forest)
    np.testing.assert_allclose(found[MEASURES], expected, atol=1e-4)
    assert found.search_gap.max() < 1e-4


@pytest.mark.parametrize(
    ("name", "actions", "depths"),
    [
        # (ROOT (S cab (VP v (NP cab (PP p cab))))), and then the end. Only an RNNG reads this ROOT.
        ("3gram-td", [1, 1, 1, 1, 0, 4], [1, 2, 3, 4, 4, 0]),
        ("rnng-td", [2, 1, 1, 1, 0, 5], [2, 3, 4, 5, 5, 0]),
        ("lstm-lc", [0, 1, 1, 1, 1, 4], [0, 1, 2, 3, 4, 0]),
        ("3gram-bu", [0, 0, 0, 0, 0, 5], [1, 2, 3, 4, 5, 1]),
    ],
)
def test_a_given_tree_has_its_own_actions_and_depths(name, actions, depths):
    forest = forest_of(["(ROOT (S cab v))", ATTACHMENTS[0]])
    model, encoding = built(name, forest)
    texts = CorpusTexts(forest)
    method = Method(trees="given", measures=("actions", "stack_depth"))
    scores = language_model(model, encoding).score(texts, method)
    assert scores.measure_of_spans("actions", texts.words)[3:].tolist() == actions
    assert scores.measure_of_spans("stack_depth", texts.words)[3:].tolist() == depths
    scorer = language_model(model, encoding)
    typed = scorer.score(ATTACHMENTS[:1], Method(trees="given"))
    assert typed.total_nats == pytest.approx(scores.sentence_nats[1], rel=1e-5)
    with pytest.raises(hf_synlm.InputError, match="must be one tree"):
        scorer.score([" ".join(ATTACHMENTS)], Method(trees="given"))
    with pytest.raises(hf_synlm.InputError, match="needs a grammar's parses"):
        scorer.score(["cab v"], Method(trees="sum"))
    with pytest.raises(hf_synlm.InputError, match="trees must be auto"):
        Method(trees="serach")
    if "rnng" not in name:
        pair = model, encoding.hf_tokenizer()
        table = hf_synlm.surprisal(ATTACHMENTS[:1], pair, measures="actions,stack_depth")
        assert (table.actions.tolist(), table.stack_depth.tolist()) == (actions, depths)
        assert "search_gap" not in table
        with pytest.raises(hf_synlm.InputError, match="beam_entropy needs a search"):
            hf_synlm.surprisal(ATTACHMENTS[:1], pair, measures="beam_entropy")
