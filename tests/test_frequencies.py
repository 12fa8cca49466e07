import numpy as np
import pandas as pd
import pytest

from hf_synlm import InputError, load_grammar
from hf_synlm.typology.sources import votes_for

PAPER, SIX = load_grammar().orders, load_grammar("sixorders").orders


def frequencies(orders, path=None, weighting="language"):
    return dict(zip(orders.names, votes_for(orders, path, weighting).tally(orders).frequency, strict=True))


@pytest.mark.parametrize("built_in", [True, False])
def test_wals_frequencies(shared, built_in):
    tally = votes_for(PAPER, None if built_in else shared / "data/wals-six-features.csv").tally(PAPER)
    expected = pd.read_csv(shared / "expected/wals-frequencies.csv").set_index("order").loc[PAPER.names]
    np.testing.assert_allclose(tally.frequency, expected.frequency, atol=1e-9)
    assert list(tally.exact_matches.sum(0)) == list(expected.exact_matches)
    assert tally.votes.sum() == pytest.approx(1_616)


@pytest.mark.parametrize("weighting", ["genus", "family"])
def test_the_built_in_counts_offer_every_weighting(shared, weighting):
    assert frequencies(PAPER, None, weighting) == pytest.approx(
        frequencies(PAPER, shared / "data/wals-six-features.csv", weighting)
    )


def test_weighted_by_family_lllrrl_comes_first():
    by_family = frequencies(PAPER, weighting="family")
    assert max(by_family, key=by_family.get) == "LLLRRL"
    assert by_family["LLLRRL"] == pytest.approx(0.1191, abs=5e-5)


def test_a_cldf_folder(shared):
    for source in (shared / "data/wals-cldf", None):
        assert list(votes_for(SIX, source).tally(SIX).votes.sum(0)[:2]) == [564, 488]
    with pytest.raises(InputError, match="feature 51A is missing"):
        votes_for(PAPER, shared / "data/wals-cldf")


def test_an_order_coded_as_two_yes_no_features(write, tmp_path):
    grammar = write("g.yaml", """
switches:
  A: {database: {L: {GB1: 1, GB2: 0}, R: {GB1: 0, GB2: 1}}}
  B: {database: {L: {GB3: 1}, R: {GB3: 2}}}
rules: ["S -> a T @A", "T -> b c @B"]
""")  # fmt: skip
    languages = {"left": "101", "right": "012", "both": "112", "unknown": "?0?"}
    rows = [f"{name},GB{place},{code}" for name, codes in languages.items() for place, code in enumerate(codes, 1)]
    write("values.csv", "\n".join(["Language_ID,Parameter_ID,Value", *rows]))
    assert frequencies(load_grammar(grammar).orders, tmp_path) == pytest.approx(
        {"LL": 1 / 3, "LR": 1 / 6, "RL": 0, "RR": 1 / 2}
    )


def test_a_plain_table_as_a_spreadsheet_saves_it(write):
    text = "\ufeffMy counts\r\n\r\nOrder;Frequency\r\nsov;4,5\r\nSVO;3,5\r\n;\r\nVSO;1\r\nVOS;1\r\nOVS;0\r\nOSV;0\r\n"
    assert list(frequencies(SIX, write("f.csv", text)).values()) == pytest.approx([0.45, 0.35, 0.1, 0.1, 0, 0])
    with pytest.raises(InputError, match="orders are missing: OSV"):
        votes_for(SIX, write("f.csv", text.replace("OSV;0", "")))
