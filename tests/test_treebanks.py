import gzip
import hashlib
import pickle
from itertools import product

import conllu as peer
import datasets
import pytest
import yaml
from treebanks import OWL, conllu, owls, random_sentences, slowly_reordered, written

from hf_synlm import InputError, InputWarning, load_run
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.sources.base import SPLITS
from hf_synlm.data.sources.loading import open_source
from hf_synlm.data.subwords import UNKNOWN
from hf_synlm.io.lines import read_lines
from hf_synlm.trees.conllu import lower_case, parse_conllu, surface_sentences

ATTESTED = "the old owl has seen mice that sleep in barns\n"
SENTENCES = random_sentences(131)


@pytest.fixture
def treebank(write):
    return write("bank.conllu", written(SENTENCES))


@pytest.fixture(scope="module")
def english(shared):
    return Fold(open_source("orders", treebank=shared / "data/ewt/dev.conllu.gz"))


def rows_of(trees):
    return [int(words[0][1:].partition("w")[0]) for words in trees.word_lists()]


@pytest.mark.parametrize(
    ("order", "comp", "sentence", "length", "digest"),
    [("attested", "R", ATTESTED.strip(), 50_914, "14bdd91b9221af43"),
     ("LLLLL", "L", "the old owl that barns in sleep mice seen has", 63_063, "362f35fb928f3efa"),
     ("LRRLR", "R", ATTESTED.strip(), 51_981, "cdc9c0077fdeec8f"),
     ("RRRRR", "R", "has seen mice sleep in barns that the owl old", 54_774, "4eee11777d20ef7f")],
)  # fmt: skip
def test_english_in_four_orders(
    synlm, write, shared, english, order, comp, sentence, length, digest
):
    flags, path = ["--order", order, "--comp", comp], shared / "data/ewt/dev.conllu.gz"
    assert synlm("sample", "--treebank", write("owl.conllu", OWL), *flags) == sentence + "\n"
    printed = synlm("sample", "--treebank", path, *flags)
    assert hashlib.sha256(printed.encode()).hexdigest().startswith(digest)
    corpus = Corpus(english, order, comp)
    assert sum(corpus.dependency_length(split) for split in SPLITS) == length


def test_every_order_is_the_slow_reorderings_and_holds_the_same_words(treebank):
    source = open_source("orders", treebank=treebank)
    fold = Fold(source)
    sentences = [SENTENCES[row] for row in rows_of(fold.trees("train"))]
    assert len(source.orders.names) == 32
    for language in [*product(source.orders.names, "LR"), ("attested", "-")]:
        corpus = Corpus(fold, *language)
        words, lengths = zip(
            *(slowly_reordered(sentence, corpus.setting) for sentence in sentences), strict=True
        )
        assert corpus.train.word_lists() == corpus.derivations("train").word_lists() == list(words)
        assert corpus.dependency_length("train") == sum(lengths)
        ids, as_written = corpus.word_ids("train").tokens, fold.trees("train").sentences.tokens
        assert sorted(ids) == list(range(len(as_written)))
        assert list(as_written[ids]) == list(corpus.train.sentences.tokens)


def test_a_phrase_for_each_word_with_dependents(synlm, write):
    others = conllu("Yes INTJ 0 root", "! PUNCT 1 punct") + conllu(
        "a X 2 dep", ": PUNCT 0 punct", "( SYM 2 dep"
    )
    path = write("owl.conllu", OWL + others)
    assert synlm("sample", "--treebank", path, "--as", "tree").splitlines() == [
        "(VERB (NOUN the old owl) has seen (NOUN mice (VERB that sleep (NOUN in barns))))",
        "(ROOT yes)",
        "(ROOT a -LRB-)",
    ]
    actions = synlm("sample", "--treebank", path, "--as", "bu", "--order", "rrrrr", "-n", 1)
    assert actions.endswith("the owl old REDUCE(3_NOUN) REDUCE(4_VERB)\n")
    assert synlm("sample", "--treebank", path, "--mem", 4).startswith(
        "the old owl has [NOUN,AUX] seen"
    )


def test_the_reader_agrees_with_the_conllu_package(shared):
    path = shared / "data/ewt/dev.conllu.gz"
    with gzip.open(path, "rt", encoding="utf-8") as file:
        for ours, theirs in zip(
            parse_conllu(read_lines(path), path), peer.parse_incr(file), strict=True
        ):
            words = [word for word in theirs if isinstance(word["id"], int)]
            columns = [
                (word["form"], word["lemma"], word["upos"], str(word["head"]), word["deprel"])
                for word in words
            ]
            assert (
                list(
                    zip(ours.forms, ours.lemmas, ours.tags, ours.heads, ours.relations, strict=True)
                )
                == columns
            )
            assert ours.starts_document == ("newdoc id" in theirs.metadata)


@pytest.mark.parametrize(
    "saved",
    [lambda text: "\ufeff# text = 1\t2\n" + text.replace("\n", "\r\n"), str.rstrip,
     lambda text: text.replace("\t", "  "),
     lambda text: text.replace("\n4\t", "\n4-5\thas" + "\t_" * 8 + "\n4\t"),
     lambda text: text.replace("\n\n", "\n"),
     lambda text: text.replace("\n6\t", "\n5.1\tsaw" + "\t_" * 8 + "\n6\t"),
     lambda text: text.replace("\n", "\t\n"),
     lambda text: text.replace("\n\n", "\n \n\n\ufeff# newdoc\n"),
     lambda text: text.replace("nsubj", "NSUBJ ")],
)  # fmt: skip
def test_conllu_as_it_comes(synlm, write, saved):
    printed = synlm("sample", "--treebank", write("owl.txt", saved(OWL * 2)), "--order", "RRRRR")
    assert printed == "has seen mice sleep in barns that the owl old\n" * 2


@pytest.mark.parametrize(
    "columns",
    [
        "ID FORM UPOS HEAD DEPREL",
        "FORM DEPREL ID UPOS HEAD",
        "ID FORM HEAD UPOS XPOS FEATS LEMMA DEPREL DEPS MISC",
        "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC PARSEME:MWE",
    ],
)
def test_conllu_plus_gives_the_same_trees(synlm, write, columns):
    text = OWL.replace("barns", "#barns")
    names = ["ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"]
    words = [dict(zip(names, line.split("\t"), strict=True)) for line in text.strip().split("\n")]
    lines = ["\t".join(word.get(name, "*") for name in columns.split()) for word in words]
    plus = write("plus.txt", "\n".join([f"# global.columns = {columns}", "# text = a", *lines]))
    flags = ["--order", "RRRRR", "--as", "tree"]
    assert synlm("sample", "--treebank", plus, *flags) == synlm(
        "sample", "--treebank", write("a.conllu", text), *flags
    )


def test_the_surface_of_a_sentence_without_heads():
    lines = [
        "# global.columns = ID FORM UPOS MISC",
        "1\tNew York\tPROPN\t_",
        "2-3\tdidn't\t_\tGloss=x|SpaceAfter=No",
        "2\tdid\tAUX\t_",
        "3\tn't\tPART\t_",
        "3.1\tgo\tVERB\t_",
        "4\t.\tPUNCT\t_",
        "1-2\tcafe\u0301s\t_\t_",
        "1\tcafe\u0301\tNOUN\tSpaceAfter=No",
        "2\ts\tX\t_",
    ]
    first, second = surface_sentences(lines, "a")
    assert (first.text, second.text) == ("New York didn't.", "cafe\u0301s")
    assert [first.text[token.start : token.end] for token in first.tokens] == [
        "New York",
        "didn't",
        ".",
    ]
    assert first.tokens[1][2:] == (("did", "n't"), ("AUX", "PART"), ("_", "_"))
    with pytest.raises(InputError, match="line 8: the range 1-2"):
        list(surface_sentences(lines[:-1], "a"))


def test_the_surface_is_the_text_that_the_treebank_states(shared):
    for name in ("UD_Irish-IDT/ga_idt-ud-dev", "UD_Japanese-GSD/ja_gsd-ud-dev"):
        lines = list(read_lines(shared / f"data/ud/{name}.conllu.gz"))
        stated = [
            line.removeprefix("# text = ").strip() for line in lines if line.startswith("# text = ")
        ]
        assert [sentence.text for sentence in surface_sentences(lines, name)] == stated


def test_spaces_in_a_form_and_sentences_of_punctuation(synlm, write):
    text = (
        OWL.replace("\tbarns", "\tNew  York\u00a0City")
        + conllu("... PUNCT 0 punct")
        + conllu("# SYM 0 root")
    )
    result = synlm.run("sample", "--treebank", write("a.conllu.gz", gzip.compress(text.encode())))
    assert result.out == ATTESTED.replace("barns", "new__york_city") + "#\n"
    assert "dropped 1 of 3 sentences" in result.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [(conllu("a X 2 dep", "b X 3 dep", "c X 2 dep", "d X 0 root"),
      "line 14: the heads form a cycle"),
     (conllu("a X 0 root", "b X 2 dep"), "line 14: the heads form a cycle"),
     (conllu("a X 0 root", "b X 3 dep"), "line 14: the head 3 is missing"),
     (conllu("a X 0 root", "b X _ _"), "line 14: the word has no head"),
     (OWL.replace("\n3\t", "\n4\t"), "line 15: expected the word with ID 3"),
     ("1\tthe\tDET\n", "line 13: a word of CoNLL-U has 10 columns"),
     ("# global.columns = ID HEAD\n", "line 13: global.columns must name ID and FORM"),
     ("# global.columns = ID FORM HEAD\n1\ta\n",
      "line 14: by its global.columns, a word of this file has 3"),
     (conllu("_ NOUN 0 root", "_ PUNCT 1 punct") * 2,
      "2 of 3 sentences were removed (every form is _), as is done for copyright"),
     (conllu(*(f"a X {head} dep" for head in range(5_001))), "deeper than the limit of 5,000")],
    ids=lambda value: value[:20],
)  # fmt: skip
def test_what_is_no_treebank_is_refused_with_its_line(synlm, write, text, cause):
    assert cause in synlm.refuses("sample", "--treebank", write("bad.conllu", OWL + text))


def test_damaged_files_are_refused(synlm, write):
    cut_short = write("a.conllu.gz", gzip.compress(OWL.encode())[:-9])
    assert "not a whole gzip file" in synlm.refuses("sample", "--treebank", cut_short)
    latin = write("b.conllu", (OWL * 50 + conllu("é X 0 root")).encode("latin-1"))
    assert "line 601: this is not UTF-8" in synlm.refuses("sample", "--treebank", latin)


def test_relations_of_another_scheme_are_named(synlm, write):
    result = synlm.run("sample", "--treebank", write("a.conllu", OWL.replace("\tobj", "\tdobj")))
    assert "dobj (1) are not those of Universal Dependencies 2" in result.err


def test_a_users_table_of_relations(synlm, write):
    table = write(
        "mine.csv",
        "Relation;Layer;Switch;Side\ndet;1;Det;After\nacl:relcl;0;rel;before\namdo;3;;\n",
    )
    flags = ["sample", "--treebank", write("owl.conllu", OWL), "--relations", table, "--order"]
    result = synlm.run(*flags, "LL")
    assert result.out == "old owl the has seen that sleep in barns mice\n"
    assert "has the relation amdo" in result.err
    refusal = synlm.refuses(*flags, "LLLLL")
    assert "one value for each of Rel (L/R), Det (L/R), as in LL, or attested" in refusal
    for row, cause in (
        ("obj,1,VP,", "line 3: the side must say"),
        ("det,2,,", "line 3: the relation det is given"),
    ):
        write("mine.csv", f"relation,layer,switch,side\ndet,1,,\n{row}\n")
        assert cause in synlm.refuses(*flags, "L")


def test_the_dependents_that_each_switch_moves(write):
    with pytest.warns(InputWarning, match="no dependent is under the switch Comp"):
        source = open_source("orders", treebank=write("owl.conllu", owls(3)))
    assert source.description["moved"] == {"S": 6, "VP": 9, "Comp": 0, "PP": 3, "NP": 3, "Rel": 3}
    assert (source.description["sentences"], source.description["words"]) == (3, 30)


@pytest.mark.parametrize(("size", "unit"), [(2, 2), (3, 10)])
def test_folds_deal_documents_if_there_are_fifty_and_else_runs_of_ten(write, size, unit):
    documents = (
        "# newdoc id = a\n" + written(SENTENCES[first : first + size])
        for first in range(0, 131, size)
    )
    source = open_source("orders", treebank=write("a.conllu", "".join(documents)))
    for index in range(5):
        parts = {
            split: {row // unit % 10 for row in rows_of(Fold(source, index).trees(split))}
            for split in SPLITS
        }
        assert (parts["test"], parts["validation"]) == ({2 * index}, {2 * index + 1})
        assert parts["train"] == set(range(10)) - {2 * index, 2 * index + 1}
    with pytest.raises(InputError, match="only the folds 0 to 4"):
        Fold(source, 5).trees("test")


@pytest.fixture
def folder(tmp_path, write):
    (tmp_path / "UD_Toy").mkdir()
    for name, rows in (
        ("train", slice(0, 101)),
        ("dev", slice(101, 114)),
        ("test", slice(114, None)),
    ):
        write(
            f"UD_Toy/xx_toy-ud-{name}.conllu.gz", gzip.compress(written(SENTENCES[rows]).encode())
        )
    write("UD_Toy/README.md", "Toy\n=== Machine-readable metadata ===\nLicense: CC BY-SA 4.0\n")
    return tmp_path / "UD_Toy"


def test_a_folder_prints_as_its_files_do(synlm, folder):
    printed = synlm("sample", "--treebank", *sorted(folder.glob("*.gz")))
    assert printed == synlm("sample", "--treebank", folder)
    assert [line.partition("w")[0] for line in printed.splitlines()] == [
        f"s{row % 131}" for row in range(101, 232)
    ]


def test_a_folder_can_keep_its_own_splits(folder):
    fold = Fold(open_source("orders", treebank=folder, keep_splits=True, sentences=53))
    assert [rows_of(fold.trees(split)) for split in SPLITS] == [
        [*range(53)],
        [*range(101, 114)],
        [*range(114, 131)],
    ]
    assert fold.source.folds == 1
    assert open_source("orders", treebank=sorted(folder.glob("*.gz"))) == pickle.loads(
        pickle.dumps(open_source("orders", treebank=folder))
    )
    assert open_source("orders", treebank=folder) != open_source(
        "orders", treebank=folder, keep_splits=True
    )
    (folder / "xx_toy-ud-dev.conllu.gz").unlink()
    with pytest.warns(InputWarning, match="no dev file"):
        assert rows_of(
            Fold(open_source("orders", treebank=folder, keep_splits=True)).trees("validation")
        ) == [*range(91, 101)]
    with pytest.raises(InputError, match="no train file"):
        open_source("orders", treebank=folder / "xx_toy-ud-test.conllu.gz", keep_splits=True)


@pytest.mark.parametrize("kind", ["bpe", "sentencepiece", "word"])
def test_a_large_alphabet_and_its_unknown_words(write, kind):
    def letters(row, place):
        return chr(0x4E00 + 13 * row + place) + "ｶ" if place else "㍿"  # NFKC would respell both

    sentences = [
        [(letters(row, place), *word[1:]) for place, word in enumerate(words)]
        for row, words in enumerate(SENTENCES)
    ]
    fold = Fold(
        open_source("orders", treebank=write("a.conllu", written(sentences))), tokenizer=kind
    )
    encoding, train = fold.encoding("words"), fold.trees("train")
    assert len(encoding.tokens) > 512
    assert "".join(encoding.tokens[token] for token in encoding.encode(train).tokens) == "".join(
        word + "▁" for words in train.word_lists() for word in words
    )
    unknown = sum(word != "㍿" for words in fold.trees("test").word_lists() for word in words)
    assert fold.unknown_words("test") == unknown > 0
    for order in ("LLLLL", "RRRRR", "attested"):
        assert list(encoding.encode(Corpus(fold, order, "L").test).tokens).count(UNKNOWN) == unknown


@pytest.mark.usefixtures("datasets_cache")
def test_the_dataset_of_a_treebank(synlm, write, treebank):
    def test_rows(**options):
        return datasets.load_dataset(
            "hf_synlm/wordorder", "LRRLR", treebank=str(treebank), split="test", **options
        )

    rows = test_rows(actions="td", mem=3, fold=1)
    for column, flags in (
        ("text", []),
        ("tree", ["--as=tree"]),
        ("actions", ["--as=td"]),
        ("memory", ["--mem=3"]),
    ):
        printed = synlm("sample", "--treebank", treebank, "--order", "LRRLR", *flags).splitlines()
        assert list(rows[column]) == printed[20:30] + printed[120:130]
    before = test_rows()[0]["text"]
    write("bank.conllu", written(SENTENCES).replace("s0w", "new"))
    assert test_rows()[0]["text"] == before.replace("s0w", "new")
    with pytest.raises(InputError, match="seed does not apply to a treebank"):
        test_rows(seed=2)


@pytest.mark.usefixtures("datasets_cache")
def test_an_exports_card_has_the_treebanks_name_and_licence(
    synlm, folder, treebank, write, tmp_path
):
    def card(path):
        synlm(
            "export",
            "wordorder",
            "--treebank",
            path,
            "--orders",
            "attested,RRRRR",
            "--out",
            tmp_path / "hub",
        )
        _, metadata, text = (tmp_path / "hub/README.md").read_text().split("---\n", 2)
        assert "rtificial" not in text
        assert str(tmp_path) not in metadata + text + (tmp_path / "hub/export.json").read_text()
        return yaml.safe_load(metadata), text

    metadata, text = card(folder)
    assert (metadata["license"], metadata["tags"]) == ("cc-by-sa-4.0", ["hf_synlm"])
    assert "from the treebank `UD_Toy`: 131 sentences" in text
    assert len(datasets.load_dataset(str(tmp_path / "hub"), "attested")["test"]) == 20
    write("LICENSE", "MIT")  # of whatever project the file lies in
    metadata, text = card(treebank)
    assert metadata["license"] == "unknown"
    assert "`bank.conllu`" in text


@pytest.mark.parametrize("source", ["VSO", "SVO", "SOV", "OVS"])
def test_an_orders_name_is_true_whatever_the_treebanks_own_order(source, synlm, write):
    head = source.index("V") + 1
    words = {"S": f"S NOUN {head} nsubj", "O": f"O NOUN {head} obj", "V": "V VERB 0 root"}
    path = write("clause.conllu", conllu(*map(words.get, source)))
    found = [
        synlm("sample", "--treebank", path, "--order", order)
        for order in ("LLLLL", "LRRRR", "RLLLL", "RRRRR")
    ]
    assert found == ["s o v\n", "s v o\n", "o v s\n", "v o s\n"]


def test_a_turkish_capital_leaves_no_trace(synlm, write):
    assert synlm("sample", "--treebank", write("tr.conllu", conllu("İyi ADJ 0 root"))) == "iyi\n"
    assert lower_case("İnsanlar I\u0307yi") == "insanlar iyi"


def test_runs_on_treebanks_are_scored_from_their_table_and_never_pooled_across_texts(
    synlm, write, tmp_path, request
):
    flags = ["--models", "2gram", "--folds", 0, "--jobs", 1]
    for seed in (1, 2):
        sentences = [
            [(f"w{head}{len(form)}", head, name) for form, head, name in words]
            for words in random_sentences(60, seed)
        ]
        treebank = write(f"{seed}.conllu", written(sentences))
        synlm("wordorder", "--treebank", treebank, *flags, "--out", tmp_path / f"run{seed}")
        request.getfixturevalue("no_figures")  # the first run has made them
    first, second = tmp_path / "run1", tmp_path / "run2"
    scores = synlm("score", first, "--format", "csv")
    assert synlm("score", first / "perplexities.csv", "--format", "csv") == scores
    copy = write("copy.csv", (first / "perplexities.csv").read_text())
    assert synlm("score", copy, "--format", "csv") == scores
    for command in (["score"], ["report", "--out", tmp_path / "pooled"]):
        assert "its text (2.conllu) is not that of" in synlm.refuses(*command, first, second)
    runs = load_run(first)["perplexities"].query("order != 'attested'")
    easiest = runs.nsmallest(1, "bits_per_word").iloc[0]
    cell = f"{easiest.bits_per_sentence:.3f} ({easiest.order} {easiest.comp})"
    assert cell in (first / "report.html").read_text()


def test_a_document_starts_even_if_its_first_sentence_has_no_words():
    text = OWL + "# newdoc\n" + conllu("_ NOUN 0 root") + OWL + OWL
    with pytest.warns(InputWarning, match="were removed"):
        sentences = list(parse_conllu(text.splitlines(), "bank"))
    assert [sentence.starts_document for sentence in sentences] == [False, True, False]
