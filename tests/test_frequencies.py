import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hf_synlm import InputError, InputWarning, load_grammar, score
from hf_synlm.io.notes import kept_notes
from hf_synlm.typology.sources import votes_for

PAPER, SIX = load_grammar().orders, load_grammar("sixorders").orders


def frequencies(orders, path=None, weighting="language"):
    return dict(
        zip(orders.names, votes_for(orders, path, weighting).tally(orders).frequency, strict=True)
    )


@pytest.mark.parametrize("built_in", [True, False])
def test_wals_frequencies(shared, built_in):
    tally = votes_for(PAPER, None if built_in else shared / "data/wals-six-features.csv").tally(
        PAPER
    )
    expected = (
        pd.read_csv(shared / "expected/wals-frequencies.csv").set_index("order").loc[PAPER.names]
    )
    np.testing.assert_allclose(tally.frequency, expected.frequency, atol=1e-9)
    assert list(tally.exact_matches.sum(0)) == list(expected.exact_matches)
    assert tally.votes.sum() == pytest.approx(1_616)


@pytest.mark.parametrize("weighting", ["genus", "family"])
def test_the_built_in_counts_offer_every_weighting(shared, weighting):
    assert frequencies(PAPER, None, weighting) == pytest.approx(
        frequencies(PAPER, shared / "data/wals-six-features.csv", weighting)
    )


def test_a_genus_has_one_vote_in_a_table_without_families(write):
    path = write("genera.csv", "name,genus,81A\na,g,1\nb,g,1\nc,g,1\nd,h,2\n")
    assert list(frequencies(SIX, path, "genus").values())[:2] == pytest.approx([0.5, 0.5])


def test_weighted_by_family_lllrrl_comes_first():
    by_family = frequencies(PAPER, weighting="family")
    assert max(by_family, key=by_family.get) == "LLLRRL"
    assert by_family["LLLRRL"] == pytest.approx(0.1191, abs=5e-5)


def test_a_cldf_folder(shared):
    for source in (shared / "data/wals-cldf", None):
        assert list(votes_for(SIX, source).tally(SIX).votes.sum(0)[:2]) == [564, 488]
    assert votes_for(PAPER, shared / "data/wals-cldf").unknown_switches(PAPER) == ["Case"]


def test_each_macroarea_has_one_vote(shared):
    path = shared / "data/wals-six-features.csv"
    wals = pd.read_csv(path, keep_default_na=False)
    features = wals.iloc[:, 5:].map(
        lambda cell: {"1": "L", "2": "R"}.get(cell.partition(" ")[0], "LR")
    )
    features.iloc[:, 4] = features.iloc[:, 4].map({"L": "R", "R": "L", "LR": "LR"})
    votes = pd.DataFrame(
        dict.fromkeys(map("".join, product(*row)), 1 / len(list(product(*row))))
        for row in features.to_numpy()
    ).fillna(0)
    votes = votes[(features != "LR").any(axis=1) & (wals.macroarea != "")]
    expected = votes.groupby(wals.macroarea).mean().mean().to_dict()
    for source in (path, None):
        with pytest.warns(InputWarning, match="of 1,616 languages have no macroarea"):
            assert frequencies(PAPER, source, "Macroarea") == pytest.approx(expected)
    with pytest.raises(
        InputError, match="no column region to weight by; there are wals_code, name"
    ):
        votes_for(PAPER, path, "region")


def test_an_area_keeps_one_vote_when_families_are_resampled(write):
    rows = ["a,X,North,1", "b,Y,North,2", "c,Y,North;South,2", "d,Z,South,3"]
    tally = votes_for(
        SIX, write("l.csv", "\n".join(["name,family,area,81A", *rows])), "area"
    ).tally(SIX)
    assert list(tally.votes.sum(0)[:3]) == pytest.approx([0.4, 0.6 + 1 / 3, 2 / 3])
    drawn = tally.resampled(np.array([[2.0, 1, 0], [0, 0, 3]]))
    np.testing.assert_allclose(drawn[:, :3], [[2 / 3.5, 1.5 / 3.5 + 1, 0], [0, 0, 1]], atol=1e-12)


GRAMBANK = ["GB130", "GB131", "GB132", "GB133", "GB074", "GB075", "GB193", "GB327", "GB328"]
# Made-up answers, and the S, VP, PP, NP and Rel that they mean.
ANSWERS = {
    "1 001 01 1 01": "LLLLL",
    "1 010 10 1 10": "LRRLR",
    "2 100 10 2 10": "RRRRR",
    "3 110 11 3 11": "?R???",
    "2 010 00 0 00": "R????",
    "? 010 ?1 2 ?1": "?R?R?",
    "1 011 10 ? 1?": "L?R??",
    "1 ?01 01 2 10": "L?LRR",
}


def grambank_rows():
    return [
        answers.replace(" ", "")
        for copies, answers in enumerate(ANSWERS)
        for _ in range(3 + (copies == 1))
    ]


@pytest.fixture
def grambank(write, tmp_path):
    rows = [
        f"{feature}-l{row},l{row},{feature},{code},{f'{feature}-{code}' * (code != '?')}"
        for row, codes in enumerate(grambank_rows())
        for feature, code in zip(GRAMBANK, codes, strict=True)
    ]
    write("values.csv", "\n".join(["ID,Language_ID,Parameter_ID,Value,Code_ID", *rows]))
    return tmp_path


def test_grambank_needs_no_mapping(grambank, write):
    wide = write("wide.csv", "\n".join(map(",".join, [GRAMBANK, *grambank_rows()])))
    for source in (grambank, wide):
        values = [
            "".join("LR?"[value] for value in ballot.values)
            for ballot in votes_for(PAPER, source).ballots
        ]
        assert list(dict.fromkeys(values)) == [order + "?" for order in ANSWERS.values()]
    with pytest.raises(InputError, match="feature 81A is missing"):
        votes_for(SIX, grambank)


def test_the_advice_on_an_unclear_grambank_cell_names_that_features_own_codes(write):
    rows = [list(row) for row in [GRAMBANK, *grambank_rows()]]
    rows[1][rows[0].index("GB193")] = "before"
    with pytest.warns(InputWarning, match="GB193.* such as 1 or 2"):
        votes_for(PAPER, write("wide.csv", "\n".join(map(",".join, rows))))


def test_a_switch_that_the_database_lacks_is_averaged_over(grambank, synlm, write):
    runs = pd.DataFrame(
        {"order": PAPER.names, "perplexity": 10 + np.random.RandomState(0).rand(64)}
    )
    means = runs.groupby(runs.order.str[:5]).perplexity.mean()
    votes = pd.Series(0.0, means.index)
    for answers, order in ANSWERS.items():
        fits = means.index.str.fullmatch(order.replace("?", "."))
        votes[fits] += grambank_rows().count(answers.replace(" ", "")) / fits.sum()
    with pytest.warns(InputWarning, match="no feature for Case, so the scores average over it"):
        scores = score(runs, frequencies=grambank).set_index("metric")["mean"]
    assert scores["global"] == pytest.approx(-100 * stats.pearsonr(means, votes)[0])
    assert scores["mrr"] == pytest.approx(
        100 * (1 / means.rank()[["LLLLL", "LRRLR", "RRRRR"]]).mean()
    )


def test_cldf_metadata_names_the_files_and_columns(write, tmp_path):
    def table(kind, url, **columns):
        terms = "http://cldf.clld.org/v1.0/terms.rdf#"
        schema = {
            "columns": [
                {"name": name, "propertyUrl": terms + term} for name, term in columns.items()
            ]
        }
        return {"url": url, "dc:conformsTo": terms + kind, "tableSchema": schema}

    write("data.tsv", "Lect\tFeature\tAnswer\tValue\na\t81A\t1\t6\nb\t81A\t2\t6\nc\t81A\t2\t6\n")
    write("lects.csv", "Key,Region,Family\na,North,X\nb,North,Y\nc,South,Y\n")
    values = table(
        "ValueTable",
        "data.tsv",
        Lect="languageReference",
        Feature="parameterReference",
        Answer="value",
    )
    languages = table("LanguageTable", "lects.csv", Key="id", Region="macroarea")
    path = write("StructureDataset-metadata.json", json.dumps({"tables": [values, languages]}))
    assert votes_and_notes(path) == ([1, 1, 0], [])
    assert (
        votes_and_notes(tmp_path, "macroarea")
        == votes_and_notes(path, "region")
        == ([0.5, 1.5, 0], [])
    )
    write(path.name, json.dumps({"tables": [{"dc:conformsTo": "#ValueTable"}]}))
    with pytest.raises(InputError, match="each table needs a url"):
        votes_for(SIX, path)


def test_a_json_file_without_a_table_of_values_is_not_passed_over(write):
    write("values.csv", "Language_ID,Parameter_ID,Value\na,81A,1\nb,81A,2\n")
    with pytest.raises(InputError, match=r"mine\.json: it describes no CLDF table of values"):
        votes_for(SIX, write("mine.json", '{"SOV": 5, "SVO": 4}'))


def test_an_order_coded_as_two_yes_no_features(write, tmp_path):
    text = """
switches:
  A: {database: {L: {GB1: 1, GB2: 0}, R: {GB1: 0, GB2: 1}}}
  B: {database: {L: {GB3: 1}, R: {GB3: 2}}}
rules: ["S -> a T @A", "T -> b c @B"]
"""
    grammar = write("g.yaml", text)
    languages = {"left": "101", "right": "012", "both": "112", "unknown": "?0?"}
    rows = [
        f"{name},GB{place},{code}"
        for name, codes in languages.items()
        for place, code in enumerate(codes, 1)
    ]
    write("values.csv", "\n".join(["Language_ID,Parameter_ID,Value", *rows]))
    assert frequencies(load_grammar(grammar).orders, tmp_path) == pytest.approx(
        {"LL": 1 / 3, "LR": 1 / 6, "RL": 0, "RR": 1 / 2}
    )


def test_a_plain_table_as_a_spreadsheet_saves_it(write):
    text = "\ufeffMy counts\r\n\r\nOrder;Frequency\r\nsov;4,5\r\nSVO;3,5\r\n;\r\n"
    text += "VSO;1\r\nVOS;1\r\nOVS;0\r\nOSV;0\r\n"
    assert list(frequencies(SIX, write("f.csv", text)).values()) == pytest.approx(
        [0.45, 0.35, 0.1, 0.1, 0, 0]
    )
    with pytest.raises(InputError, match="orders are missing: OSV"):
        votes_for(SIX, write("f.csv", text.replace("OSV;0", "")))


LANGUAGES = """Name,family,81A Order
Ainu,Ainu,1 SOV
Basque,Basque,1 SOV
Irish,Indo-European,3 VSO
Hindi,Indo-European,1 SOV
English,Indo-European,2 SVO
German,Indo-European,7 No dominant order
Zulu,Niger-Congo,2 SVO
"""


def votes_and_notes(path, weighting="family"):
    with kept_notes(passed_on=False) as notes:
        return list(votes_for(SIX, path, weighting).tally(SIX).votes.sum(0)[:3]), notes


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("1 SOV", "1: SOV", None),
        ("1 SOV", "(１) SOV", None),
        ("1 SOV", "81A-1", None),
        ("1 SOV", "1.0", None),
        ("7 No dominant order", "NA", None),
        (
            "7 No dominant order",
            "1 SOV; 2 SVO",
            "line 7: 1 cell of 81A, '1 SOV; 2 SVO', was not understood",
        ),
        ("7 No dominant order", "#VALUE!", "not understood"),
        ("7 No dominant order", "1/2", "not understood"),
        ("7 No dominant order", "1 or 2", "not understood"),
        ("7 No dominant order", "1 to 2", "not understood"),
        ("7 No dominant order", "1 2 3", "not understood"),
        ("7 No dominant order", "1 or 2.0", "not understood"),
        ("7 No dominant order", "1 or 2?", "not understood"),
        ("7 No dominant order", "(1) SOV or (2) SVO", "not understood"),
        ("Ainu,1 SOV\nBasque,Basque", "NA,1 SOV\nBasque,NA", None),
        ("Ainu,1 SOV\nBasque,Basque", "Isolate,1 SOV\nBasque,isolate", None),
        ("Irish,Indo-European", "Irish,indo-european.", None),
        ("Irish,Indo-European", 'Irish,"Indo-European', "line 4: a cell opens"),
        (
            "Zulu,",
            "IRISH.,Indo-European,3\nZulu,",
            "line 8: the language IRISH. appears twice; its rows share",
        ),
        ("Zulu,", "Name,family,81A Order\nZulu,", "line 8: the header stands here again"),
    ],
)
def test_a_table_of_languages_gives_the_clean_tables_votes(write, old, new, said):
    votes, notes = votes_and_notes(write("l.csv", LANGUAGES.replace(old, new)))
    assert votes == pytest.approx([7 / 3, 4 / 3, 1 / 3])
    assert [said in note for note in notes] == ([True] if said else [])


@pytest.mark.parametrize("families", ["XYY", "YYX", "YXY", " XY", "XY "])
def test_namesakes_of_two_families_have_two_votes_in_any_order_of_their_rows(write, families):
    rows = [f"Bari,{family.strip()},1" for family in families]
    path = write("l.csv", "\n".join(["Name,family,81A", *rows, "Irish,Z,2"]))
    votes, _ = votes_and_notes(path, "language")
    assert votes[:2] == pytest.approx([2, 1])


def test_a_language_that_may_stand_twice_under_an_unknown_header_is_asked_about(write):
    unnamed = LANGUAGES.replace("Name,", "Sprache,")
    assert votes_and_notes(write("l.csv", unnamed)) == votes_and_notes(write("l.csv", LANGUAGES))
    with pytest.raises(InputError, match=r"line 9: Irish appears twice.*call it `name`"):
        votes_and_notes(write("l.csv", unnamed + "Irish,Indo-European,3\n"))


def test_cells_that_are_not_codes_are_counted(write):
    votes, [said] = votes_and_notes(write("l.csv", LANGUAGES.replace("2 SVO", "SVO")), "language")
    assert votes == [3, 0, 1]
    assert "line 6: 2 cells of 81A, such as 'SVO', were not understood" in said


@pytest.mark.parametrize(("source", "noted"), [("Dryer 2013", False), ("2 grammars", True)])
def test_a_column_of_sources_is_not_the_feature(write, source, noted):
    text = LANGUAGES.replace("family,", "81A source,").replace("Ainu,Ainu", f"Ainu,{source}")
    votes, notes = votes_and_notes(write("l.csv", text), "language")
    assert (votes, bool(notes)) == ([3, 2, 1], noted)


def test_cldf_with_several_values_and_an_unlisted_language(write, tmp_path):
    rows = [
        "a,81A,1,",
        "a,81A,2,",
        "a,81A,2,",
        "b,81A,SOV,81A-1",
        "c,81A,3,",
        "d,81A,VSO,",
        "e,81A,?,",
    ]
    write("values.csv", "\n".join(["Language_ID,Parameter_ID,Value,Code_ID", *rows]))
    write("languages.csv", "ID,Family\na,X\nb,X\nd,Y\ne,Y")
    assert votes_and_notes(tmp_path, "language")[0] == [1.5, 0.5, 1]
    votes, (unclear, unlisted, split) = votes_and_notes(tmp_path)
    assert votes == [0.75, 0.25, 1]
    assert "line 7: 1 cell of 81A, 'VSO'" in unclear
    assert "line 6: languages.csv lacks the language c" in unlisted
    assert "line 2: the vote of a is split" in split


def test_a_language_in_two_rows_has_the_family_that_either_gives(write):
    header = "Name,family,81A\n"
    rows = "Irish,Indo-European,3\nHindi,Indo-European,1\nZulu,Bantu,2\n"
    votes, _ = votes_and_notes(write("l.csv", header + "Irish,,3\n" + rows))
    assert votes == pytest.approx([1 / 2, 1, 1 / 2])


@pytest.mark.parametrize(
    ("second", "fate"), [("NA,Bari,X,G", "share one"), (",Bari,X,H", "each row")]
)
def test_namesakes_differ_by_their_genera_and_not_by_missing_ids(write, second, fate):
    rows = ["ID,Name,family,genus,81A", "NA,Bari,X,G,1", f"{second},1", "iri,Irish,Z,C,2"]
    _, notes = votes_and_notes(write("l.csv", "\n".join(rows)), "language")
    assert fate in notes[0]
