import random
from itertools import permutations

import datasets
import numpy as np
import pytest
from scipy import stats
from treebanks import OWL, RELATIONS, conllu, planted, random_sentences, slowly_reordered, written

from hf_synlm import InputError, export, load_dataset, sample
from hf_synlm.data.sources.orderings import named_orderings
from hf_synlm.trees.orderings import Ordering

POSITIONS = {
    "det": -0.4,
    "amod": -0.1,
    "case": -0.8,
    "nsubj": -0.9,
    "obj": 0.2,
    "obl": 0.5,
    "conj": 0.7,
}


def table(positions):
    return "relation,position\n" + "".join(
        f"{relation},{position}\n" for relation, position in positions.items()
    )


def test_a_file_orders_as_the_slow_reordering_does(write):
    draw, sentences = random.Random(0), random_sentences(131)
    treebank = write("bank.conllu", written(sentences))
    for _ in range(5):
        # Some positions are tied.
        positions = {name.partition(":")[0]: draw.randint(-4, 4) / 4 for name in RELATIONS}
        expected = [" ".join(slowly_reordered(words, {}, positions)[0]) for words in sentences]
        assert sample(treebank=treebank, ordering=write("g.csv", table(positions))) == expected


def test_a_row_for_all_others_and_a_subtype(synlm, write):
    flags = ["sample", "--treebank", write("owl.conllu", OWL), "--ordering"]
    mine = write(
        "g.csv",
        "\ufeffRelation;Position\r\n*;-0,5\r\nacl;-1\r\nACL:relcl;0,1\r\ndet;1\r\namdo;1\r\n",
    )
    result = synlm.run(*flags, mine)
    assert result.out == "old owl the mice in barns that sleep has seen\n"
    assert "no word of owl.conllu has the relation amdo" in result.err
    for rows, cause in (
        ({"det": 1}, "has no position for acl:relcl, amod"),
        ({"*": 1.5}, "line 2: the position of * must be from -1 to 1"),
        ({"*": "nan"}, "must be from -1 to 1"),
        ({"det": 1, "DET": -1}, "line 3: the relation DET is given twice"),
    ):
        assert cause in synlm.refuses(*flags, write("g.csv", table(rows)))
    choices = "an ordering is attested, fitted, reversed, shortest, random-N, or a file"
    assert choices in synlm.refuses(*flags, "random")
    assert "--order does not apply" in synlm.refuses(*flags, "fitted", "--order", "LLLLL")
    assert "give it as the ordering" in synlm.refuses(*flags[:-1], "--order", "fitted")


def test_the_fit_recovers_a_planted_grammar_and_reversed_mirrors_it(write):
    treebank = write("bank.conllu", planted(POSITIONS, 200))
    assert sample(treebank=treebank, ordering="fitted") == sample(treebank=treebank)
    trees = sample(treebank=treebank, form="tree")
    both = zip(
        trees,
        sample(treebank=treebank),
        sample(treebank=treebank, ordering="reversed"),
        strict=True,
    )
    assert all(
        text.split()[::-1] == mirror.split()
        for tree, text, mirror in both
        if not tree.startswith("(ROOT")
    )


def test_the_fit_never_keeps_a_free_order(write):
    one, other = (
        ("a X 3 amod", "b X 3 det", "c X 0 root"),
        ("b X 3 det", "a X 3 amod", "c X 0 root"),
    )
    treebank = write("bank.conllu", conllu(*one) + conllu(*other))
    assert len(set(sample(treebank=treebank, ordering="fitted"))) == 1


@pytest.mark.parametrize(
    ("name", "crude"),
    [("ewt/dev.conllu.gz", 0.43), ("ud/UD_Irish-IDT", 0.21), ("ud/UD_Japanese-GSD", 0.36)],
)
@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
def test_the_fit_gives_more_sentences_word_for_word_than_a_crude_one(shared, name, crude):
    attested, fitted = (
        sample(treebank=shared / "data" / name, ordering=ordering) for ordering in (None, "fitted")
    )
    assert np.mean(np.array(attested) == fitted) > crude + 0.005


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_shortest_is_the_shortest_of_all_grammars(write, seed):
    names = ["det", "obj", "case", "nmod"]
    sentences = random_sentences(25, seed, names)

    def length(line):
        positions = {name: line.index(name) - line.index("head") for name in names}
        return sum(slowly_reordered(words, {}, positions)[1] for words in sentences)

    found = 0
    texts = sample(treebank=write("bank.conllu", written(sentences)), ordering="shortest")
    for words, text in zip(sentences, texts, strict=True):
        places = [text.split().index(form) for form, _, _ in words]
        found += sum(
            abs(place - places[head - 1])
            for place, (_, head, _) in zip(places, words, strict=True)
            if head
        )
    assert found == min(map(length, permutations([*names, "head"])))


def test_random_positions_are_uniform_and_depend_on_the_number_and_the_name_alone():
    assert Ordering.random(3, ["obj", "obl:tmod"]).position("obl") == Ordering.random(
        3, ["obl"]
    ).position("obl:agent")
    drawn = np.array(
        [list(Ordering.random(number, ["obj", "obl"]).positions.values()) for number in range(1000)]
    )
    assert stats.kstest(drawn.ravel(), stats.uniform(-1, 2).cdf).pvalue > 0.01
    assert np.abs(np.corrcoef(drawn.T) - np.eye(3)).max() < 0.1


@pytest.mark.usefixtures("datasets_cache")
def test_a_dataset_is_fitted_on_its_training_part_alone(write):
    def run(first, count, side):
        words = (
            ["h{} X 0 root", "d{} X 1 obj"] if side == "after" else ["d{} X 2 obj", "h{} X 0 root"]
        )
        return "".join(
            conllu(*(word.format(row) for word in words)) for row in range(first, first + count)
        )

    # Most objects follow their head, but most of those outside the first two runs of ten do not.
    treebank = str(write("bank.conllu", run(0, 55, "after") + run(55, 45, "before")))
    rows = [
        load_dataset("wordorder", treebank=treebank, ordering="fitted", fold=fold)["test"]
        for fold in (0, 4)
    ]
    assert [split[0]["text"] for split in rows] == ["d0 h0", "h80 d80"]
    for position, text in ((-1, "d0 h0"), (1, "h0 d0")):  # the cache must follow the file
        mine = str(write("mine.csv", table({"*": position})))
        assert (
            datasets.load_dataset("hf_synlm/wordorder", treebank=treebank, ordering=mine)["test"][
                0
            ]["text"]
            == text
        )
    with pytest.raises(InputError, match="ordering does not apply to a grammar's word orders"):
        load_dataset("wordorder", "LLLLLL", ordering="fitted")


def test_an_export_has_a_config_for_each_grammar(synlm, write, tmp_path):
    treebank, mine = (
        write("bank.conllu", planted(POSITIONS, 100)),
        write("mine.csv", table(POSITIONS)),
    )
    out = export(
        "wordorder", tmp_path / "hub", format="text", treebank=treebank, ordering=["random-3", mine]
    )
    assert sorted(path.name for path in out.iterdir() if path.is_dir()) == ["mine", "random-3"]
    for name, ordering in (("mine", None), ("random-3", "random-3")):
        assert (out / name / "test.txt").read_text().splitlines() == sample(
            10, treebank=treebank, ordering=ordering
        )
    assert str(tmp_path) not in (out / "README.md").read_text()
    files, out = (
        [treebank, write("more.conllu", planted(POSITIONS, 20, seed=2))],
        tmp_path / "shell",
    )
    synlm(
        "export",
        "wordorder",
        "--treebank",
        *files,
        "--ordering",
        f"fitted,{mine}",
        "--format",
        "text",
        "--out",
        out,
    )
    assert sorted(path.name for path in out.iterdir() if path.is_dir()) == ["fitted", "mine"]
    assert "one ordering" in synlm.refuses(
        "sample", "--treebank", treebank, "--ordering", "fitted,reversed"
    )


def test_a_list_of_orderings_may_be_longer_than_a_files_name():
    names = [f"random-{number}" for number in range(40)]
    assert list(named_orderings([",".join(names)])) == names
