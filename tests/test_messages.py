"""A refusal names the true cause of some faults that are hard to see in a file."""

import pytest

from hf_synlm import InputError
from hf_synlm.io.documents import read_yaml
from hf_synlm.io.tables import read_columns


def test_a_no_break_space_in_yaml(write):
    with pytest.raises(InputError, match="line 2 has a no-break space"):
        read_yaml(write("c.yaml", "seed: 1\nfolds:\xa02\nmodels: 3gram\n"))


def test_a_line_break_that_looks_like_two_rows(write):
    path = write("t.csv", 'id,good,bad\n1,"a, b\nc","d, e"\n2,"f, g","h, i"\n')
    with pytest.raises(InputError, match=r"line 2: .* line break"):
        read_columns(path, "good")


def test_a_factor_whose_column_is_empty(synlm, write):
    path = write("t.csv", "item,kind,rt\n1,,300\n2,,310\n")
    said = synlm.refuses("contrast", path, "kind: a vs b", "--value", "rt", "--over", "item")
    assert "it has only empty cells" in said
