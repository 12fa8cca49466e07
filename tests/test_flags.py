"""A flag that takes one value is refused when it is given twice."""

import pytest

from hf_synlm.studies.wordorder.settings import WordOrderSettings


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sample -n 1 --seed 1 --seed=2", "--seed is given twice"),
        ("grammar --format text --format text", "--format is given twice"),
        ("wordorder --out run --models 2gram --models 3gram", "join the items with commas"),
        ("export memory --out run --orders 111 --languages 000", "--orders is given twice"),
        ("wordorder --out run --set seed=1 --set Seed=2", "Seed is given twice"),
        ("memory --out run --seed 1 --set seed=2", "seed is given twice"),
        ("sample --tags --no-tags", "--tags and --no-tags contradict each other"),
        ("train --block_size 8 --block-size 9", "--block_size is given twice"),
        ("train --use_fast_tokenizer --no_use_fast_tokenizer", "given twice"),
    ],
)
def test_a_flag_that_is_given_twice_is_refused(command, cause, synlm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in synlm.refuses(*command.split())
    assert not list(tmp_path.iterdir())


def test_a_flag_for_several_values_may_be_repeated(synlm, write):
    first, second = write("a.txt", "a b\n"), write("b.txt", "c d\n")
    printed = synlm("sample", "--text", first, "--text", second, "--perturb", "original")
    assert printed == "a b\nc d\n"


def test_a_stored_command_repeats_a_flag_that_takes_no_commas():
    settings = WordOrderSettings(treebank=["a.conllu", "b.conllu"], folds=[0, 1])
    assert settings.flags() == "--folds 0,1 --treebank a.conllu --treebank b.conllu"
