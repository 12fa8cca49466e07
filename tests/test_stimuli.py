import csv
import io
import math
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT

import hf_synlm
from hf_synlm import InputError, InputWarning, NgramForCausalLM
from hf_synlm.data.preparation import Preparation
from hf_synlm.data.texts import Text
from hf_synlm.evaluation.stimuli import Layout, read_stimuli
from hf_synlm.io.files import read_text

# `a` costs 1 bit. After it b costs log2(4/3), and c 2 bits.
GRAMMAR = "3 ROOT a b e\n1 ROOT a c e\n4 ROOT d\n"
B = math.log2(4 / 3)


@pytest.fixture
def grammar(write):
    return write("g.gr", GRAMMAR)


def cells(text, separator="\t"):
    return list(csv.reader(io.StringIO(text), delimiter=separator))


def frame(text):
    return pd.read_table(io.StringIO(text), keep_default_na=False, na_values="")


def test_other_columns_come_through_as_typed(synlm, write, grammar, tmp_path):
    others = ["007", "1.10", "NA", "=1+1", " cafe\u0301 ", 'a "b";\nc', "-wh"]
    header = ["Item", "RT", "", "f", "Note ", "q", "surprisal", "My Sentence"]
    written = io.StringIO()
    csv.writer(written, delimiter=";").writerows(
        [["Experiment 1"], header, [*others, "a  b e"], [*others, "d"]]
    )
    flags = ["--grammar", grammar, "--column", "my sentence", "--out", tmp_path / "out.csv"]
    items = write("items.csv", written.getvalue())
    assert "synlm_surprisal" in synlm.run("surprisal", items, *flags).err
    found, *rows = cells((tmp_path / "out.csv").read_text(), ",")
    assert found == [*header, "sentence_id", "token_id", "token", "synlm_surprisal", "unknown"]
    guarded = [f"'{cell}" if cell[0] in "=-" else cell for cell in others]
    assert [row[:8] for row in rows] == [[*guarded, "a  b e"]] * 4 + [[*guarded, "d"]] * 2
    assert cells(synlm("surprisal", items, *flags[:4]))[1][:7] == others
    assert [row[10] for row in rows] == ["a", "b", "e", "</s>", "d", "</s>"]
    assert [float(row[11]) for row in rows] == pytest.approx([1, B, 0, 0, 1, 0])
    assert "overwritten" in synlm.refuses("surprisal", tmp_path / "out.csv", *flags)


def test_a_region_a_row(synlm, write, grammar):
    path = write(
        "r.tsv",
        "item\tcond\tn\ttext\trt\n1\tx\t10\te\t5\n1\ty\t1\ta c\t6\n"
        "1\tx\t2\ta b\t7\n1\tx\t3\t\t8\n1\ty\t2\te\t9\n",
    )
    ungrouped = ["surprisal", path, "--grammar", grammar, "--column", "text"]
    command = [*ungrouped, "--group", "item,cond", "--position", "n"]
    regions = frame(synlm(*command, "--by", "region"))
    assert list(regions.rt) == [5, 6, 7, 8, 9]
    assert list(regions.surprisal) == pytest.approx([0, 3, 1 + B, 0, 0])
    assert list(regions.words) == [1, 2, 2, 0, 1]
    sentences = frame(synlm(*command, "--by", "sentence")).set_index("cond")
    assert sentences.sentence.to_dict() == {"x": "a b e", "y": "a c e"}
    assert sentences.surprisal.to_dict() == pytest.approx({"x": 1 + B, "y": 3})
    words = frame(synlm(*command))
    assert list(words.rt.dropna()) == [5, 6, 6, 7, 7, 8, 9]
    assert list(words[words.token == "</s>"].cond) == ["x", "y"]
    assert "line 6: the n 2 is repeated in this text" in synlm.refuses(
        *ungrouped, "--group", "item", "--position", "n"
    )
    assert "cond changes within a sentence" in synlm.run(*ungrouped, "--group", "item").err
    assert "not next to the rest" in synlm.run(*ungrouped, "--group", "item,cond").err
    assert "no column 'nope'" in synlm.refuses(*ungrouped, "--group", "nope")
    path.write_text("item\tcond\tn\ttext\n1\tx\t1\ta\n\tx\t2\tb\n")
    assert "line 3: the item is empty" in synlm.refuses(*command)


def test_a_data_frame_with_a_region_a_column(grammar):
    items = pd.DataFrame(
        {"item": [7, 9], "kind": pd.Categorical(["p", "q"]), "r1": ["a", "a c"], "r2": ["b e", "e"]}
    )
    found = hf_synlm.surprisal(
        items.set_index("item"), grammar=grammar, column=["r1", "r2"], by="region"
    )
    pd.testing.assert_frame_equal(
        found[items.columns], items.loc[[0, 0, 1, 1]].reset_index(drop=True)
    )
    assert list(found.region) == ["r1", "r2"] * 2
    assert list(found.surprisal) == pytest.approx([1, B, 3, 0])
    with pytest.raises(InputError, match="name their column"):
        hf_synlm.surprisal(items, grammar=grammar)


@pytest.mark.parametrize("given", [{"d": ["a b e"]}, [{"d": "a b e"}]], ids=["columns", "rows"])
def test_the_keys_of_a_dictionary_are_not_scored_as_words(grammar, given):
    with pytest.raises(InputError, match="is a dictionary"):
        hf_synlm.surprisal(given, grammar=grammar)


@pytest.mark.parametrize("other", ["", "a b e"])
@pytest.mark.parametrize("row", [0, 1])
def test_a_column_of_trees_with_a_gap_is_not_read_as_text(other, row):
    column = ["(S (NP a) (VP b))", "(S (NP a) (VP c))"]
    column.insert(row, other)
    with pytest.raises(InputError):
        read_stimuli(pd.DataFrame({"item": [1, 2, 3], "text": column}), Layout(column="text"))


@pytest.mark.parametrize("aside", ["(Laughter) a b", "(so it goes)", "(a (b) c)", "( a", "(1) a b"])
def test_a_column_of_prose_may_have_brackets(aside):
    for column in (["a b e", aside], [aside, "a b e"]):
        stimuli = read_stimuli(pd.DataFrame({"text": column}), Layout(column="text"))
        assert stimuli.contents == [[cell] for cell in column]


def test_python_gives_the_commands_table(synlm, write, grammar):
    path = write("s.txt", "a b e\n\nd\n")
    printed = frame(synlm("surprisal", path, "--grammar", grammar))
    for given in (
        path,
        str(path),
        ["a b e", ["d"]],
        pd.Series(["a b e", "d"]),
        ["(S (X a b) e)", "(S (X d))"],
    ):
        pd.testing.assert_frame_equal(hf_synlm.surprisal(given, grammar=grammar), printed)
    for given, cause in (
        (["d", ""], "sentence 2"),
        (["d", math.nan], "sentence 2"),
        ("absent.txt", "cannot be read"),
    ):
        with pytest.raises(InputError, match=cause):
            hf_synlm.surprisal(given, grammar=grammar)


@pytest.mark.parametrize(
    ("typed", "tokens"),
    [
        ("I can't, won't and cannot.", "I ca n't , wo n't and can not ."),
        (
            "\"Mr. Li's dogs' toys,\" she said (twice).",
            "“ Mr. Li 's dogs ' toys , ” she said ( twice ) .",
        ),
        (
            "It cost $1,000.50 at 3:30—in the U.S. too... Why?!",
            "It cost $ 1,000.50 at 3:30 — in the U.S. too ... Why ? !",
        ),
        (
            "He left. She’d've well-known o'clock 'tea'.",
            "He left . She ’d 've well-known o'clock ‘ tea ' .",
        ),
        ("He left. She paused . . . and ran.", "He left . She paused . . . and ran ."),
        ("in Jan. . . . she ran .", "in Jan. . . . she ran ."),
        ("the dog 's bone , -LRB- n't .", "the dog 's bone , -LRB- n't ."),
    ],
)
def test_text_is_split_as_in_treebanks(typed, tokens):
    prepared = Text.of_cells([typed]).prepared(Preparation(tokenize=True))
    assert " ".join(word for word, _ in prepared) == tokens


def test_scores_return_to_the_typed_words_and_unknown_ones_are_marked():
    model = NgramForCausalLM.fit(["`` i do n't , '' -LRB- she said -RRB- .", "she said ."])
    tokens = hf_synlm.surprisal(["`` i do n't , '' -LRB- zed said -RRB- ."], model).surprisal
    typed = ['"I don’t," (Zed said).']
    with pytest.warns(InputWarning, match=r"does not know 1 of 4 words: '\(Zed'"):
        found = hf_synlm.surprisal(typed, model, tokenize=True, lowercase=True)
    assert list(found.token) == [*typed[0].split(), "</s>"]
    assert list(found.unknown) == [0, 0, 1, 0, 0]
    assert list(found.surprisal) == pytest.approx(
        list(tokens.groupby([0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 3, 4]).sum())
    )
    with pytest.warns(InputWarning, match="1 of 4 words"):
        unasked = hf_synlm.surprisal(typed, model)
    assert "unknown" not in unasked
    assert list(unasked.surprisal) == list(found.surprisal)
    with pytest.warns(InputWarning, match="4 of 4 words.*it would know 3 of them"):
        hf_synlm.surprisal(typed, model, tokenize=False, lowercase=False)


def test_a_story_under_a_pretrained_model(tiny_pretrained):
    model = tiny_pretrained("distilbert/distilgpt2")
    items = pd.DataFrame({"story": [1, 2, 1], "text": ["Ann slept.", "It rained.", "She woke."]})
    found = hf_synlm.surprisal(items, model, column="text", story="story")
    whole = hf_synlm.surprisal(["Ann slept. She woke.", "It rained."], model)
    assert list(found.token) == ["Ann", "slept.", "It", "rained.", "</s>", "She", "woke.", "</s>"]
    assert list(found.sort_values("story", kind="stable").surprisal) == pytest.approx(
        list(whole.surprisal), abs=1e-3
    )


def test_a_story_under_a_model_of_sentence_streams():
    import torch

    from hf_synlm.models.loading import load_checkpoint

    model, tokenizer, _ = load_checkpoint(str(ROOT / "tests/samples/format1/models/lstm"))
    found = hf_synlm.surprisal(["n v", "p"], (model, tokenizer), context=True)
    ids = torch.tensor([*tokenizer("n v").input_ids, *tokenizer("p").input_ids, 3])
    log_probabilities = model(ids[None]).logits[0].log_softmax(-1)
    expected = -log_probabilities[range(5), ids[1:]] / math.log(2)
    assert list(found.surprisal) == pytest.approx(expected.tolist(), abs=1e-5)


@pytest.mark.usefixtures("short_checks")
def test_the_way_from_a_treebank_to_a_suites_score(synlm, shared, datasets_cache):
    trees = sorted((shared / "data/dickens_valid.trees").read_text().splitlines(), key=len)[:40]
    Path("train.trees").write_text("\n".join(trees))
    Path("syntaxgym").mkdir()
    Path("syntaxgym/s.json").write_text((shared / "data/syntaxgym/nn-nv-rpl.json").read_text())
    small = {
        "train": "--max_steps 2 --config_overrides hidden_size=8 --save_strategy no "
        "--disable_tqdm true --use_cpu",
        "surprisal": "--beam-size 5 --word-beam-size 2",
        "suite": "--beam-size 5 --word-beam-size 2",
    }
    page = (ROOT / "docs/guides/surprisal.md").read_text()
    [(name, items)] = re.findall(r'```csv title="(.+?)"\n(.*?)```', page, re.DOTALL)
    Path(name).write_text(items)
    for block in re.findall(r"```sh\n(.*?)```", page.partition("## From a treebank")[2], re.DOTALL):
        for _, command, *flags in map(shlex.split, block.replace("\\\n", "").splitlines()):
            printed = synlm(command, *flags, *small[command].split() * ("3gram" not in flags))
    scored = pd.read_csv("scored.csv")
    assert list(scored.region) == ["start", "verb", "end"] * 2
    assert scored.surprisal.between(1, 500).all()
    assert printed.split()[:4] == ["suite", "items", "rnng", "trigram"]
    assert Path("regions.pdf").read_bytes().startswith(b"%PDF")


def test_a_folder_in_place_of_a_file_is_refused_with_the_cure(tmp_path):
    with pytest.raises(InputError, match="this is a folder; name one of the files in it"):
        read_text(tmp_path)


@pytest.mark.parametrize(
    ("cells", "string"),
    [
        ("Dijo|“¿Qué?”", "Dijo “¿Qué?”"),
        ('It|cost|"$5"', 'It cost "$5"'),
        ("Se fue.|«¿Qué?», dijo.", "Se fue. «¿Qué?», dijo."),
        ("He|says|'|no|'|.", "He says 'no'."),
        ("the|boys|'|toys|are|'|new|'", "the boys' toys are 'new'"),
        ("the|dogs|'|and|cats|'|bowls", "the dogs' and cats' bowls"),
    ],
)
def test_an_opening_quote_keeps_the_space_before_it(cells, string):
    assert Text.of_cells(cells.split("|")).string == string
