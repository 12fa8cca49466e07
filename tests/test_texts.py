"""A model reads the text that was typed, however it is cut into cells."""

import csv
import math
import re
import warnings

import pandas as pd
import pytest
import torch
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from test_loading import small_gpt2

import hf_synlm
from hf_synlm import InputError, InputWarning, NgramForCausalLM, load_model, surprisal
from hf_synlm.data.preparation import Preparation
from hf_synlm.data.texts import Text

GPT2 = "distilbert/distilgpt2"
TEXTS = [
    'When it rains, the  baker\'s cat (a "tabby") sleeps.\nIndoors!',
    "Er sagte: „Das Mädchen schläft, oder?“ Cafe\u0301",
    "我昨天在图书馆看了一本书。太郎は3冊の本を読んだ。",
    "Кот спит, а القطة نائمة؟ बिल्ली सो रही है। แมวนอน 🐈",
]
BARK = """1\tThe\t_\t_\t_\t_\t_\t_\t_\t_
2-3\tbaker's\t_\t_\t_\t_\t_\t_\t_\t_
2\tbaker\t_\t_\t_\t_\t_\t_\t_\t_
3\t's\t_\t_\t_\t_\t_\t_\t_\t_
4\tdog\t_\t_\t_\t_\t_\t_\t_\t_
5-6\tdidn't\t_\t_\t_\t_\t_\t_\t_\t_
5\tdid\t_\t_\t_\t_\t_\t_\t_\t_
6\tn't\t_\t_\t_\t_\t_\t_\t_\t_
7\tbark\t_\t_\t_\t_\t_\t_\t_\tSpaceAfter=No
8\t.\t_\t_\t_\t_\t_\t_\t_\t_
"""
quiet = pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")


@torch.no_grad()
def plain_pass(pair, text, start, end=None):
    """The bits of each token of the text, and then of any end."""
    model, tokenizer = pair
    tokens = tokenizer(text, add_special_tokens=False).input_ids
    ids = torch.tensor([start, *tokens] if end is None else [start, *tokens, end])
    log_probabilities = model(ids[None]).logits[0, :-1].log_softmax(-1)
    return (-log_probabilities.gather(1, ids[1:, None])[:, 0] / math.log(2)).tolist()


def by_cell(cells, model, **options):
    table = pd.DataFrame({"item": 1, "text": cells})
    options = {"by": "region", "word_ends": False} | options
    return surprisal(table, model, column="text", group="item", **options)


@pytest.fixture(scope="module")
def gpt2(pretrained):
    return load_model(pretrained(GPT2))


@pytest.fixture(scope="module", params=[GPT2, "google-bert/bert-base-cased", "google-t5/t5-small"])
def tiny(request, tiny_pretrained):
    """Byte-level, WordPiece and SentencePiece tokens. Also the start token, and the end token."""
    pair = tiny_pretrained(request.param)
    frame = {
        GPT2: (50256, 50256),
        "google-bert/bert-base-cased": (101, 102),
        "google-t5/t5-small": (1, 1),
    }
    return pair, load_model(pair), *frame[request.param]


@quiet
@settings(max_examples=12)
@given(text=st.sampled_from(TEXTS), cuts=st.sets(st.integers(1, 24), max_size=8))
def test_however_a_text_is_cut_its_spans_sum_to_a_plain_pass(tiny, text, cuts):
    pair, model, start, end = tiny
    edges = [0, *sorted(cuts), len(text)]
    cells = [text[edges[place] : edges[place + 1]] for place in range(len(edges) - 1)]
    *bits, of_end = plain_pass(pair, text, start, end)
    spans = pair[1](text, add_special_tokens=False, return_offsets_mapping=True).offset_mapping
    lasts = [
        first + (len(text[first:stop].rstrip()) or max(stop - first, 1)) - 1
        for first, stop in spans
    ]
    expected = [
        sum(
            cost
            for cost, last in zip(bits, lasts, strict=True)
            if edges[place] <= last < edges[place + 1]
        )
        for place in range(len(cells))
    ]
    assert list(by_cell(cells, model, separator="").surprisal) == pytest.approx(expected, abs=1e-3)
    words = by_cell(cells, model, separator="", by="word", word_ends=True)
    assert words.surprisal.sum() == pytest.approx(sum(bits) + of_end, abs=1e-2)


@quiet
@pytest.mark.parametrize(
    ("cells", "text"),
    [
        ("When|it|rains|,|the cat|sleeps|.", "When it rains, the cat sleeps."),
        ("Er|sagte|:|„|Komm|!|“|(|leise|)|.", "Er sagte: „Komm!“ (leise)."),
        ("Er|rief|»|halt|«|und|«|stop|»|.", "Er rief »halt« und «stop»."),
        ('She|said|"|no|"|,|\'|maybe|\'|and|"|yes|.|"', 'She said "no", \'maybe\' and "yes."'),
        (
            "The|dogs|'|owner|did|n't|see|Ann|'s|.5|mm|-|gap|%",
            "The dogs' owner didn't see Ann's .5 mm - gap %",
        ),
        ('Come|here,"|she|said.', 'Come here," she said.'),
        ('here|,|"|she|said|.', 'here," she said.'),
        ("bleib|hier|.|“", "bleib hier.“"),
        ("\"Get|'em,\"|he|said|'re-enter'", "\"Get 'em,\" he said 're-enter'"),
        ("¿|Qué|?|¡|Sí|!", "¿Qué? ¡Sí!"),
        ("我|昨天|在|图书馆|看了|一本|书。", "我昨天在图书馆看了一本书。"),
        ("太郎は|3|冊の|「|本|」|を|読んだ|。", "太郎は3冊の「本」を読んだ。"),
        ("แมว|นอน|Tokyo|東京", "แมวนอน Tokyo 東京"),
        ("고양이가|잔다|.", "고양이가 잔다."),
        (" a  b ||c\nd", "a  b c\nd"),
    ],
)
def test_cells_are_joined_as_they_are_written(cells, text):
    found = by_cell(cells.split("|"), NgramForCausalLM.fit(["a"]), by="sentence")
    assert found.sentence.item() == text


@quiet
def test_the_values_of_a_plain_pass_under_gpt2(gpt2, pretrained, write):
    conllu = surprisal(write("bark.conllu", BARK), gpt2, word_ends=False)
    assert list(conllu.token) == ["The", "baker's", "dog", "didn't", "bark", ".", "</s>"]
    assert conllu.surprisal.sum() == pytest.approx(
        sum(plain_pass(pretrained(GPT2), "The baker's dog didn't bark.", 50256, 50256)), abs=1e-2
    )
    cells = ["When", "it", "rains", ",", "the", "cat", "sleeps", "indoors", "."]
    plain, corrected = (
        by_cell(cells, gpt2, word_ends=word_ends).surprisal for word_ends in (False, True)
    )
    assert plain[3] == pytest.approx(1.254, abs=1e-3)
    # No space follows `rains`, so it is not charged for ending. It only gets back what `it` has
    # paid for it.
    typed = surprisal(["When it rains, the cat sleeps indoors."], gpt2).surprisal
    assert corrected[2] + corrected[3] == pytest.approx(typed[2], abs=1e-3)
    assert corrected[2] < plain[2] and corrected[3] > plain[3]
    spaced = surprisal(
        write("spaced.conllu", "1\t10 000\t_\t_\t_\t_\t_\t_\t_\t_\n"), gpt2, word_ends=False
    )
    assert spaced.token[0] == "10 000"
    assert spaced.surprisal[0] == pytest.approx(
        sum(plain_pass(pretrained(GPT2), "10 000", 50256)), abs=1e-3
    )


def test_a_pretrained_models_text_is_never_changed(tiny_pretrained):
    pair, text = tiny_pretrained(GPT2), "Cafe\u0301 -LRB- isn't\nopen."
    with pytest.warns(InputWarning, match="read the text as typed"):
        found = surprisal([text], pair, tokenize=True, lowercase=True, by="token")
    assert list(found.surprisal) == pytest.approx(plain_pass(pair, text, 50256, 50256), abs=1e-3)
    assert list(found.token[:-1]) == pair[1].tokenize(text)


def test_a_line_without_spaces_and_a_cell_without_a_token_are_pointed_out(tiny_pretrained):
    model = load_model(tiny_pretrained(GPT2))
    with pytest.warns(InputWarning, match="script without spaces.*--by token"):
        surprisal(["我昨天在图书馆看了一本书。"], model)
    with pytest.warns(InputWarning, match="'を買った.* is in a script without spaces"):
        surprisal(["iPhone を買ったのは私の友達の田中さんです"], model)
    with warnings.catch_warnings(action="error", category=InputWarning):
        surprisal(["นักเรียน กำลัง อ่าน หนังสือ"], model)
    with pytest.warns(
        InputWarning, match=r"1 regions cost 0, as no token .* ends in them \('ca'\)"
    ):
        assert by_cell(["ca", "t"], model, separator="").surprisal[0] == 0


def test_the_start_token_is_the_tokenizers_own_and_an_end_needs_an_embedding():
    from tokenizers import processors

    model, tokenizer = pair = small_gpt2()
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "! $A", special_tokens=[("!", 0)]
    )
    assert list(surprisal(["a b"], pair, by="token").surprisal) == pytest.approx(
        plain_pass(pair, "a b", 0, tokenizer.eos_token_id), abs=1e-3
    )
    tokenizer.add_special_tokens({"eos_token": "<over>"})
    with pytest.raises(InputError, match="<over>, for which the model has no embedding"):
        surprisal(["a b"], (model, tokenizer))


@quiet
def test_a_first_word_with_no_start_token_is_empty_and_a_sum_counts_its_later_tokens(
    tiny_pretrained,
):
    pair = tiny_pretrained(GPT2)
    first, *_ = pair[1]("Zebras").input_ids
    later = plain_pass(pair, "Zebras"[len(pair[1].decode(first)) :] + " run far", first)
    words = by_cell(["Zebras", "run", "far"], pair, start_token=False).surprisal
    assert math.isnan(words[0])
    assert list(words[1:]) == pytest.approx(later[-2:], abs=1e-3)
    assert math.isnan(
        by_cell(["Zebras run", "far"], pair, start_token=False, measures="entropy").entropy[0]
    )
    assert by_cell(["Zebras run", "far"], pair, start_token=False).surprisal[0] == pytest.approx(
        sum(later[:-1]), abs=1e-3
    )


@quiet
@pytest.mark.parametrize("tokenizer", ["word", "bpe"])
@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize(
    ("training", "read"),
    [
        ("the dog did n't run home 1,000 times", "the dog did n't run home"),
        ("`` The dog did n't run , '' home . 1,000", "`` The dog did n't run , '' home ."),
        ('" The dog didn\'t run , " home .', '" The dog didn\'t run , " home .'),
        ('"The dog didn\'t run," home. Run, dog, home.', '"The dog didn\'t run," home.'),
    ],
)
def test_a_checkpoint_prepares_text_as_it_was_trained(
    training, read, tokenizer, is_recorded, tmp_path
):
    model, fitted = NgramForCausalLM.fit([training] * 3, tokenizer=tokenizer)
    if not is_recorded:
        del model.config.synlm["preparation"]
    model.save_pretrained(tmp_path)
    fitted.save_pretrained(tmp_path)
    expected = surprisal(
        [read], tmp_path, tokenize=False, lowercase=False, drop_punctuation=False
    ).surprisal.sum()
    typed = surprisal(['"The dog didn\'t run," home.'], tmp_path, mark_unknown=True)
    cells = by_cell(
        ['"', "The", "dog", "didn't", "run", ",", '"', "home", "."], tmp_path, by="sentence"
    )
    assert [typed.surprisal.sum(), cells.surprisal.item()] == pytest.approx([expected] * 2)
    assert list(typed.token) == ['"The', "dog", "didn't", 'run,"', "home.", "</s>"]
    assert not typed.unknown.any()


def test_a_checkpoint_that_cannot_tell_says_what_to_give():
    model, tokenizer = NgramForCausalLM.fit(["a , b ."])
    del model.config.synlm["preparation"]
    with pytest.warns(InputWarning, match="does not record.*give --drop-punctuation"):
        surprisal(["A b."], (model, tokenizer))


@quiet
def test_a_treebanks_model_reads_conllu_as_its_words_and_parses_typed_text(write, checkpoints):
    model = NgramForCausalLM.fit(["the baker 's dog did n't bark", "the dog"])
    found = surprisal(write("bark.conllu", BARK), model).surprisal
    words = surprisal(["the baker 's dog did n't bark"], model).surprisal
    assert list(found) == pytest.approx(
        [words[0], words[1:3].sum(), words[3], words[4:6].sum(), words[6], 0, words[7]]
    )
    sentence = min(hf_synlm.sample(n=9, order="LLLLLL"), key=len)
    narrow = {"model": load_model(checkpoints("4gram-lc")), "beam_size": 5, "word_beam_size": 2}
    [tree] = hf_synlm.parse([sentence.capitalize() + "."], **narrow)
    assert [tree] == hf_synlm.parse([sentence], **narrow)
    assert hf_synlm.parse([tree], tags=False, **narrow).bracket_f1 == 100
    relabelled = re.sub(r"\((?!ROOT)\w+", "(NEW", tree)
    assert hf_synlm.parse([relabelled], tags=False, **narrow).bracket_f1 == 0


@quiet
def test_a_stored_checkpoint_is_prepared_by_its_vocabulary():
    folder = ROOT / "tests/samples/format1/models/3gram"
    assert list(surprisal(["N v."], folder).surprisal) == list(surprisal(["n v"], folder).surprisal)


def test_a_frame_keeps_its_index():
    model = NgramForCausalLM.fit(["a b c", "a c"])
    table = pd.DataFrame({"item": 1, "zone": [1, 2, 3], "word": ["a", "b", "c"]})
    table = table.sort_values("zone", ascending=False)
    table["bits"] = surprisal(
        table, model, column="word", group="item", position="zone", by="region"
    ).surprisal
    assert list(table.sort_values("zone").bits) == list(surprisal(["a b c"], model).surprisal[:3])
    with pytest.raises(InputError, match="context is True or False, not 2"):
        surprisal(["a"], model, context=2)


def test_slips_in_laying_out_a_table_are_named():
    model, words = NgramForCausalLM.fit(["a b c d e f ."]), list("abcdef")
    layout = {"model": model, "column": "word", "group": "item"}
    with_gaps = pd.DataFrame({"item": 1, "n": [2, 3, 4, 5, 7, 8], "word": words})
    with pytest.warns(InputWarning) as heard:
        surprisal(with_gaps, position="n", **layout)
    assert "row 4 (from 0): the n jumps from 5 to 7" in str(heard[0].message)
    assert "starts at the n 2" in str(heard[1].message)
    readers = pd.DataFrame(
        {"item": 1, "vp": [7] * 6 + [9] * 6, "n": [*range(6)] * 2, "word": words * 2}
    )
    for table in (readers, readers.sort_values("n")):
        with pytest.raises(InputError, match="repeated for each vp; add vp to --group"):
            surprisal(table, **layout)
    with pytest.warns(InputWarning, match="repeats itself"):
        surprisal(readers[["item", "word"]][:-1], **layout)
    with pytest.warns(InputWarning, match="good, bad look like whole sentences"):
        surprisal(pd.DataFrame({"good": ["a b c"], "bad": ["a b d"]}), model, column="good,bad")


def test_one_long_cell_gives_a_table_of_linear_size(synlm, write):
    model, text = ROOT / "tests/samples/format1/models/3gram", " ".join(["n"] * 2_000)
    printed = synlm(
        "surprisal", write("long.csv", f"text\n{text}\n"), "--column", "text", "--model", model
    )
    _, first, *others = csv.reader(printed.splitlines(), delimiter="\t")
    assert first[0] == text and len(others) == 2_000
    assert len(printed) < 100 * 2_000


@pytest.mark.parametrize(
    ("word", "lowercase"), [("-LRB-", True), (":-RRB-", True), ("Owl", False), ("B", False)]
)
def test_an_escaped_bracket_is_no_capital(word, lowercase):
    assert Preparation().completed_by({"the": 9, word: 1}).lowercase is lowercase


@pytest.mark.parametrize(
    ("leaves", "string"),
    [
        ("He said , `` go home .", 'He said, "go home.'),
        ("Go home , '' Smith said .", 'Go home," Smith said.'),
        ('`` Go , " Smith said „ so ”', '"Go," Smith said „so”'),
    ],
)
def test_a_trees_quotes_face_the_way_that_the_treebank_says(leaves, string):
    assert Text.of_leaves(leaves.split()).string == string


def test_a_checkpoint_without_a_record_says_how_it_splits_text():
    model, tokenizer = NgramForCausalLM.fit(["The dog , it ran ."])
    del model.config.synlm["preparation"]
    with pytest.warns(InputWarning, match="no record.*as follows: tokenized.*--no-tokenize"):
        surprisal(["The dog, it ran."], (model, tokenizer))
