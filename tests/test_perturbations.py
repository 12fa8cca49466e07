import gzip
from itertools import islice

import datasets
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng
from treebanks import conllu, owls

import hf_synlm
from hf_synlm import InputError
from hf_synlm.data import perturbations
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.hops import Verb
from hf_synlm.data.perturbations import (
    HOPS,
    PUBLISHED,
    Line,
    perturbation_named,
    register_perturbation,
)
from hf_synlm.data.sources.base import SPLITS
from hf_synlm.data.sources.loading import open_source


def untagged(text):
    return [f"{word} X _ _" for word in text.split()]


LIKES = conllu("She X _ _", "likes VERB _ _ like Sing", *untagged("the old , grey owl a lot"))
LINES = [[f"w{(row * place) % 17}" for place in range(1 + row % 11)] for row in range(113)]
sentences = st.lists(
    st.lists(st.sampled_from("abcde"), min_size=1, max_size=23), min_size=1, max_size=5
)


@pytest.fixture(autouse=True)
def _no_registered_languages(monkeypatch):
    monkeypatch.setattr(perturbations, "registered", {})


@pytest.fixture
def text(write):
    return write("text.txt", "".join(" ".join(words) + "\n" for words in LINES))


def perturbed(name, lines, seed=1):
    return list(perturbation_named(name).applied([Line(words) for words in lines], seed))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("original", "abcdefgh"), ("fixed-21", "faebgdhc"), ("local-3", "cabfdegh"),
     ("Local_2", "badcfehg"), ("even-odd", "acegbdfh")],
)  # fmt: skip
def test_the_shuffles(synlm, write, name, expected):
    path = write("text.txt.gz", gzip.compress(b"a b c d e f g h\r\n\r\n a b  c d e f g h"))
    assert (
        synlm("sample", "--text", path, "--perturb", name).splitlines() == [" ".join(expected)] * 2
    )


def test_the_reversals_with_the_marker_at_3():
    seed = next(seed for seed in range(99) if default_rng(seed).integers(9) == 3)
    found = [
        "".join(perturbed(f"{kind}-reverse", ["abcdefgh"], seed)[0])
        for kind in ("no", "partial", "full")
    ]
    assert found == ["abc🅁defgh", "abc🅁hgfed", "hgfed🅁cba"]
    assert {tokens.index("🅁") for tokens in perturbed("no-reverse", ["ab"] * 50)} == {0, 1, 2}


def test_shuffle_draws_anew_for_each_sentence_from_one_stream(synlm, text):
    random, expected = default_rng(7), [list(words) for words in LINES]
    for words in expected:
        random.shuffle(words)
    printed = synlm("sample", "--text", text, "--perturb", "shuffle", "--seed", 7, "-n", 31)
    assert [line.split() for line in printed.splitlines()] == expected[:31]


def test_the_hops(synlm, write):
    too_short = conllu("It X _ _", "is AUX _ _ be Sing", *untagged("n't Al 's , old owl ."))
    two = conllu("do X _ _ do Plur", "'s X _ _ be Sing", *untagged("n't a b c d"))
    path = write("a.conllu", LIKES + too_short + conllu("Yes X _ _") + two)
    results = [synlm.run("sample", "--text", path, "--perturb", name) for name in HOPS]
    assert [result.out.splitlines() for result in results] == [
        ["She like 🅂 the old , grey owl a lot", "Yes", "do 🄿 be 🅂 n't a b c d"],
        ["She like the old , grey 🅂 owl a lot", "Yes", "do be n't a b 🄿 c 🅂 d"],
        ["She like the old , grey owl 🅂 a lot", "Yes", "do be n't a b c 🄿 d 🅂"],
    ]
    assert all("left out 1 sentence with" in result.err for result in results)


@settings(max_examples=40)
@given(
    sentences,
    st.sampled_from(["fixed-21", "fixed-0", "local-2", "local-3", "local-10", "even-odd"]),
)
def test_a_fixed_shuffle_can_be_undone_from_the_length_alone(lines, name):
    for words, tokens in zip(lines, perturbed(name, lines), strict=True):
        [places] = perturbed(name, [range(len(tokens))], seed=2)
        assert [token for _, token in sorted(zip(places, tokens, strict=True))] == words


@settings(max_examples=40)
@given(sentences)
def test_a_reversal_can_be_turned_back_into_its_control(lines):
    languages = (perturbed(f"{kind}-reverse", lines) for kind in ("no", "partial", "full"))
    for words, control, partial, full in zip(lines, *languages, strict=True):
        after = partial.index("🅁") + 1
        assert control == full[::-1] == partial[:after] + partial[after:][::-1]
        assert [token for token in control if token != "🅁"] == words


@given(
    st.lists(st.sampled_from(["a", "b", "c", "V", ",", "n't"]), min_size=1, max_size=23),
    st.integers(0, 5),
)
def test_a_hop_can_be_turned_back_into_its_control(words, room):
    words = ["V", *words, *"a" * room]
    line = Line(words, [Verb(place, "v", "🅂") for place, word in enumerate(words) if word == "V"])
    control, *hops = (next(perturbation_named(name).applied([line], 1)) for name in HOPS)
    after_last_verb = "".join(words).rpartition("V")[2]
    if sum(map(after_last_verb.count, "abc")) < 4:
        assert [control, *hops] == [None] * 3
        return
    for tokens, skipped in zip(hops, ((), (",", "n't")), strict=True):
        verbs = []
        while "🅂" in tokens:  # the leftmost marker was placed last
            marker = tokens.index("🅂")
            verbs.append([place for place in range(marker) if tokens[place] not in skipped][-5])
            del tokens[marker]
        assert [
            new
            for place, token in enumerate(tokens)
            for new in [token, "🅂"][: 1 + (place in verbs)]
        ] == control


def test_subwords_are_moved_if_asked(synlm, write):
    rare = ["".join(default_rng(seed).choice(list("abcdefghijk"), 7)) for seed in range(300)]
    words = [
        conllu("it X _ _", "is X _ _ be Sing", *(f"{word} X _ _" for word in rare[row::60]))
        for row in range(60)
    ]
    path = write("a.conllu", "".join(words))

    def first(name):
        return synlm(
            "sample", "--text", path, "--perturb", name, "--tokens", "subwords", "-n", 1
        ).split()

    pieces, control = first("original"), first("no-hop")
    assert len(pieces) > 7
    assert " ".join(pieces).replace("@@ ", "").split() == ["it", "is", *rare[::60]]
    assert first("even-odd") == pieces[::2] + pieces[1::2]
    assert first("token-hop").index("🅂") == control.index("🅂") + 4
    assert " ".join(first("word-hop")).replace("@@ ", "").split().index("🅂") == 6


def test_a_grammars_sample_and_bracketed_trees_can_be_perturbed(synlm, write):
    plain = [line.split() for line in synlm("sample", "--order", "RRRRRR").splitlines()]
    expected = "".join(" ".join(words[::2] + words[1::2]) + "\n" for words in plain)
    assert synlm("sample", "--order", "RRRRRR", "--perturb", "even-odd") == expected
    trees = write(
        "a.txt",
        "Copyright\n" + synlm("sample", "--order", "RRRRRR", "--as", "tree").replace(" ", "\n "),
    )
    assert synlm("sample", "--text", trees, "--perturb", "even-odd") == expected
    assert open_source("text", grammar="wordorder:RRRRRR", sentences=10).trees.word_lists() == plain


def test_a_user_adds_a_language_with_one_function(synlm, write, text):
    code = "import hf_synlm\n"
    code += "hf_synlm.register_perturbation('rotate', lambda tokens: tokens[1:] + tokens[:1])"
    printed = synlm(
        "sample", "--text", text, "--perturb", "rotate", "--plugins", write("mine.py", code)
    )
    assert [line.split() for line in printed.splitlines()] == [
        words[1:] + words[:1] for words in LINES
    ]
    register_perturbation("joined", " ".join)
    assert "must return a list of tokens" in synlm.refuses(
        "sample", "--text", text, "--perturb", "joined"
    )
    with pytest.raises(InputError, match="built-in"):
        register_perturbation("local-7", sorted)


def test_a_familys_corpora_are_the_printed_languages(text):
    register_perturbation("drawn", lambda tokens, random: random.permutation(tokens))
    names = ["original", "shuffle", "local-3", "drawn"]
    fold = Fold(open_source("text", text=text).perturbed(names, 5), 1)
    for name in names:
        corpus, expected = Corpus(fold, name, "-"), perturbed(name, LINES, 5)
        assert corpus.test.word_lists() == expected[20:30]
        assert corpus.train.word_lists() == expected[:20] + expected[40:]
        assert list(fold.trees("test").sentences.tokens[corpus.word_ids("test").tokens]) == list(
            corpus.test.sentences.tokens
        )
    register_perturbation("shouted", lambda tokens: [*tokens[:-1], tokens[-1].upper()])
    with pytest.raises(InputError, match="does not hold the same tokens"):
        open_source("text", text=text).perturbed(["original", "shouted"], 1)


def test_the_hops_keep_the_texts_splits(write):
    short = conllu("it X _ _", "is X _ _ be Sing")
    text = open_source(
        "text",
        text=write(
            "a.conllu",
            "".join(
                short + LIKES.replace("lot", f"lot{row}") + owls(3, 3 * row) for row in range(8)
            ),
        ),
    )
    assert text.languages == list(PUBLISHED)
    assert [len(Fold(text.perturbed(HOPS, 1)).trees(split)) for split in SPLITS] == [16, 8, 8]


@pytest.mark.usefixtures("datasets_cache")
def test_the_dataset(synlm, write, text, tmp_path):
    def load(name, files=str(text), **options):
        return datasets.load_dataset("hf_synlm/impossible", name, data_files=files, **options)

    dataset, expected = (
        load("local-3"),
        [" ".join(tokens) for tokens in perturbed("local-3", LINES)],
    )
    assert dataset.column_names["test"] == ["text"]
    assert list(dataset["test"]["text"]) == expected[:10] + expected[100:110]
    assert [
        row["text"] for row in islice(load("local-3", streaming=True)["validation"], 10)
    ] == expected[10:20]
    files = {
        "train": str(tmp_path / "te*.txt"),
        "validation": write("v.txt", "a b"),
        "test": write("t.txt", "a b c"),
    }
    assert load("even-odd", files).num_rows == {"train": 113, "validation": 1, "test": 1}
    for step in (1, -1):  # the cache follows the function
        register_perturbation("mine", lambda tokens, step=step: tokens[::step])
        assert load("mine")["test"][9]["text"].split() == LINES[9][::step]
    with pytest.raises(InputError, match="actions does not apply to perturbed text"):
        load("shuffle", actions="td")

    synlm("export", "impossible", "--text", text, "--licence", "CC0 1.0", "--out", tmp_path / "hub")
    assert datasets.get_dataset_config_names(str(tmp_path / "hub")) == [*PUBLISHED[:-3], "mine"]
    assert list(datasets.load_dataset(str(tmp_path / "hub"), "local-3")["test"]) == list(
        dataset["test"]
    )
    card = (tmp_path / "hub/README.md").read_text()
    assert all(
        fact in card
        for fact in ("license: cc0-1.0", "from the text `text.txt`: 113 sentences", "Kallini")
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--perturb", "no-hop"], "need CoNLL-U"), (["--perturb", "local-1"], "at least 2"),
     (["--perturb", "mirror"], "unknown language"), (["--as", "td"], "no trees"),
     (["--order", "LLLLLL"], "--order"),
     (["--max-length", 3], "--max-length"), (["--text", "items.csv"], "a table")],
)  # fmt: skip
def test_what_does_not_apply_to_a_text_is_refused(synlm, text, flags, cause):
    assert cause in synlm.refuses("sample", "--text", text, *flags)


@pytest.mark.parametrize("above", ["", "\n", "A title\n\n"])
def test_a_text_whose_first_tree_has_hundreds_of_lines_is_read_as_trees(synlm, write, above):
    text = write("long.txt", above + "(S\n" + "(NP (N dog))\n" * 220 + ")\n")
    assert synlm("sample", "--text", text).split() == ["dog"] * 220
    prose = write("prose.txt", above + "(see the dog\n" + "a dog runs\n" * 220)
    assert synlm("sample", "--text", prose).count("a dog runs\n") == 220


def test_a_users_perturbation_with_spare_keywords_gets_no_generator():
    with perturbations.separate_registrations():
        hf_synlm.register_perturbation("turned", lambda tokens, **options: tokens[::-1])
        language = perturbations.perturbation_named("turned")
    assert list(language.applied([perturbations.Line(["a", "b"])], seed=3)) == [["b", "a"]]


def test_a_users_perturbation_may_take_its_generator_by_keyword_only():
    def drawn(tokens, *, random):
        return [str(random.integers(10**6))]

    with perturbations.separate_registrations():
        hf_synlm.register_perturbation("drawn", drawn)
        language = perturbations.perturbation_named("drawn")
    [tokens] = language.applied([perturbations.Line(["a"])], seed=3)
    assert language.is_random and tokens == [str(np.random.default_rng(3).integers(10**6))]
