"""What `synlm languages` says of the text as written, of forms, and of its ranks."""

import json
import shutil

import pandas as pd
import pytest
from test_languages_study import SAMPLE, SVO
from treebanks import conllu, planted, random_sentences, slowly_reordered, written

from hf_synlm import InputError, languages
from hf_synlm.data.sources.loading import open_source
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.languages.findings import findings
from hf_synlm.studies.languages.results import LanguagesRun
from hf_synlm.trees.dependencies import as_written, dependency_length, has_crossing_arcs

pytestmark = pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
QUICK = {"random": 1, "folds": [0], "jobs": 1}


def crossing(number):
    """`great` belongs to `fear`, across the verb."""
    return conllu(
        f"great{number} ADJ 3 amod great",
        "has VERB 0 root have",
        f"fear{number} NOUN 2 obj fear",
        ", PUNCT 2 punct ,",
        "she PRON 2 nsubj she",
    )


def test_the_written_text_and_its_dependency_length(write):
    sentences = random_sentences(150)
    source = open_source("trees", treebank=write("t.conllu", written(sentences)))
    kept = [[form for form, _, relation in words if relation != "punct"] for words in sentences]
    assert as_written(source.trees, source.places).word_lists() == kept
    is_moved = [
        slowly_reordered(words, {})[0] != text for words, text in zip(sentences, kept, strict=True)
    ]
    assert list(has_crossing_arcs(source.places)) == is_moved
    assert 20 < sum(is_moved) < 130

    plain = random_sentences(50, names=["det", "obj"])
    source = open_source("trees", treebank=write("t.conllu", written(plain)))
    arcs = [(place, head) for words in plain for place, (_, head, _) in enumerate(words, 1) if head]
    assert dependency_length(source.trees, source.places) == sum(abs(a - b) for a, b in arcs)


def test_where_every_sentence_crosses_none_stays_as_it_was(write, tmp_path, real_images):
    treebank = write("latin.conllu", "".join(map(crossing, range(100))))
    tables = languages(treebank, out=tmp_path / "run", models="2gram,3gram-td", **QUICK)
    rows = tables["perplexities"].set_index(["model", "grammar"])
    shares = rows.loc["2gram", "as_attested"]
    assert shares["written"] == 1
    assert (shares.drop("written") == 0).all()
    assert rows.loc[("2gram", "written"), "dependency_length"] == 10 * (2 + 1 + 2)
    assert "written" not in rows.loc["3gram-td"].index
    assert tables["languages"]["crossing"].item() == 1
    assert "<td>0%</td><td>100.0%</td>" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize("forms", ["lemma", "upos"])
def test_lemmas_and_tags_take_the_spelling_out(write, tmp_path, forms):
    treebank = write("t.conllu", "".join(crossing(f"{number:09b}") for number in range(100)))
    rows = languages(treebank, out=tmp_path / "run", forms=forms, **QUICK)["perplexities"]
    assert rows["bits_per_word"].max() < 0.1  # every sentence is the same
    assert (rows["context_words"] == 2).all()
    with pytest.raises(InputError, match=f"forms was {forms}, is now word"):
        languages(treebank, out=tmp_path / "run", forms="word", **QUICK)


def test_a_treebank_without_lemmas_is_refused(write, tmp_path):
    with pytest.raises(InputError, match="100% of its words have no lemma"):
        languages(write("t.conllu", planted(SVO, 60)), out=tmp_path / "run", forms="lemma", **QUICK)


@pytest.mark.usefixtures("no_figures")
def test_the_context_is_given_in_words(write, tmp_path):
    """Each word is four letters of an alphabet that leaves no room for merges, and its end."""
    words = (f"{chr(0x4E00 + number % 600) * 4}" for number in range(2_000))
    sentences = [
        conllu(f"{next(words)} X 2 nsubj", f"{next(words)} X 0 root", f"{next(words)} X 2 obj")
        for _ in range(600)
    ]
    run = tmp_path / "run"
    rows = languages(write("long.conllu", "".join(sentences)), out=run, **QUICK)["perplexities"]
    assert list(rows["context_words"]) == pytest.approx([2 / 5] * len(rows))
    said = " ".join(findings(LanguagesRun(RunFolder(run))))
    assert "The context of 3gram is 0.4 words on average. In long it often does not reach" in said
    assert "sees less than half a word back in long" in (run / "report.html").read_text()


def test_the_findings_give_the_attested_order_and_the_mirror_image(tmp_path):
    """Latin's fitted grammar and its mirror image beat 20 random ones, and its real order one."""
    run = shutil.copytree(SAMPLE / "run", tmp_path / "run")
    line = json.loads((run / "results.jsonl").read_text().splitlines()[0])
    model, _, _, language = line["key"]
    bits = {f"random-{number}": 10 + number / 100 for number in range(1, 21)}
    bits |= {"fitted": 9.9, "reversed": 9.95, "attested": 10.195}
    lines = []
    for grammar, value in bits.items():
        result = line["result"][0] | {"bits_per_word": value}
        lines.append(line | {"key": [model, 0, grammar, language], "result": [result]})
    (run / "results.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    opened = LanguagesRun(RunFolder(run))
    rank = opened.ranks.iloc[0]
    assert list(rank[["beaten", "attested_beaten", "reversed_beaten"]]) == [20, 1, 20]
    assert pd.isna(rank["written_beaten"])
    said = findings(opened)
    assert said[0].startswith(
        f"In 1 of 1 language, the fitted grammar is easier for {model} than all 20"
    )
    assert said[1] == f"The attested order, which is not tested, beats 1 of 20 in {language}."
    assert said[2].startswith(f"So in {language} the result holds for the fitted grammar, and not")
    assert said[3] == "The fitted grammar's mirror image, reversed, beats all of them."
    assert said[4].endswith("not which of them should come first.")
