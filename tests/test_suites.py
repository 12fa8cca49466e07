import csv
import io
import json
import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binomtest

import hf_synlm
from hf_synlm import InputError
from hf_synlm.arrays import Sequences
from hf_synlm.evaluation.model_list import model_openers
from hf_synlm.evaluation.suites.files import read_suites
from hf_synlm.evaluation.suites.formulas import Formula
from hf_synlm.evaluation.suites.pairs import PairLayout
from hf_synlm.evaluation.suites.proportions import mean_interval
from hf_synlm.models.loading import load_model
from hf_synlm.models.neural import prefixes

GPT2 = "openai-community/gpt2"
# After `a`, b has 3/4 and c 1/4. After `d` they are even.
GRAMMAR = "3 ROOT a b e\n1 ROOT a c e\n2 ROOT d b e\n2 ROOT d c e\n"
LIKELIER = "(2;%good-one%) < (2;%bad%)"


def item(number, **conditions):
    return {
        "item_number": number,
        "conditions": [
            {
                "condition_name": name.replace("_", "-"),
                "regions": [
                    {"region_number": place, "content": text}
                    for place, text in enumerate(regions, 1)
                ],
            }
            for name, regions in conditions.items()
        ],
    }


def suite_text(*formulas, items=None, **meta):
    items = items or [
        item(1, good_one=["a", " b ", "", "e"], bad=["a", "c", "", "e"]),
        item(2, good_one=["a", "c", "", "e"], bad=["a", "b", "", "e"]),
        item(7, good_one=["d", "b", "", "e"], bad=["d", "c", "", "e"]),
    ]
    predictions = [{"type": "formula", "formula": formula} for formula in formulas or [LIKELIER]]
    return json.dumps(
        {
            "meta": {"name": "toy", **meta},
            "region_meta": {"2": "verb"},
            "predictions": predictions,
            "items": items,
        }
    )


def pairs_text(*pairs):
    return "".join(
        json.dumps({"sentence_good": good, "sentence_bad": bad, "UID": "pairs"}) + "\n"
        for good, bad in pairs
    )


def table(text):
    return pd.read_csv(io.StringIO(text)).set_index("suite")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("(1;%a%) - (2;%a%) - 1 = -4", True),
        ("(1;%a%) - [(2;%a%) - 1] = -2", True),
        ("( (1;%a%) + (2;%a%) ) = (*;%a%)", True),
        ("(1;%a%) = 2.0009", True),
        ("(1;%a%) = 2.0012", False),
        ("(1;%a%) < 2", False),
        ("(1;%a%) < 3 | (1;%a%) > 3 & (2;%a%) > 9", False),
        ("(1;%a%) < 3 | [(1;%a%) > 3 & (2;%a%) > 9]", True),
        ("-(1;%a%) + 3 > 0", True),
        ("(1;%a%) + 2e-1 = +0.22E1", True),
        ("[" * 5_000 + "(1;%a%) > 1" + "]" * 5_000, True),
    ],
    ids=range(11),
)
def test_formulas(formula, expected):
    values = {1: 2.0, 2: 5.0, None: 7.0}
    found = Formula.parse(formula).holds(lambda reference: np.array([values[reference.region]]))
    assert found[0] == [expected]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("__import__('os').getcwd()", "at character 1"),
        ("(1;%a%) <", "it ends where"),
        ("[(1;%a%) < 2", "never closed"),
        ("[(1;%a%) < 2)", "closes nothing"),
        ("(1;%a%) * 2 > 1", "at character 9"),
        ("(1;%a%) <= 1", "not '='"),
        ("(1;%a%) + 2", "must compare"),
        ("1 < (1;%a%) < 3", "not a comparison"),
        ("(1;%a%) & (2;%a%) < 1", "needs a comparison"),
    ],
)
def test_a_malformed_formula_is_refused(formula, cause):
    with pytest.raises(InputError) as refused:
        Formula.parse(formula)
    assert cause in str(refused.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (suite_text("(2;%bad%) >"), "suite toy, prediction 1, '(2;%bad%) >': it ends"),
        (suite_text(LIKELIER, "(9;%bad%) > 1"), "suite toy, item 1: prediction 2 names region 9"),
        (
            suite_text(items=[item(4, bad=["a", "b"])]),
            "suite toy, item 4: prediction 1 names the condition good-one",
        ),
        (suite_text(items=[item(4, good_one=["a", None])]), "item 4: content is missing"),
        (suite_text().replace('"region_number": 3', '"region_number": 2'), "has region 2 twice"),
        (suite_text(metric="all"), "predictions need one of sum, mean"),
        (suite_text()[:-9], "line 1: not valid JSON"),
        ("[" * 200_000, "too deep"),
        (pairs_text(("a", "b"), ("a", " ")), "line 2: sentence_bad is empty"),
        ('{"a": 1}', "no test suite"),
    ],
    ids=range(10),
)
def test_a_faulty_suite_is_refused_before_any_model_is_opened(synlm, write, text, message):
    assert message in synlm.refuses("suite", write("s.json", text), "--model", "absent")


def test_a_comma_list_may_begin_with_an_order_of_a_grammar_file(write):
    text = "switches: {S: {}}\nrules:\n  - ROOT -> a b @S\n"
    plain, with_comma = write("g.yaml", text), write("a,b.yaml", text)
    for given, names in [
        (f"{plain}:L,{plain}:R", [f"{plain}:L", f"{plain}:R"]),
        (f"{with_comma}:R", [f"{with_comma}:R"]),
    ]:
        assert [open_model().name for open_model in model_openers(None, given)] == names


def test_accuracies_regions_and_plot_under_two_grammars(synlm, write, tmp_path):
    write("toy.json", suite_text(LIKELIER, "(*;%good-one%) = (*;%bad%)").replace(": 2,", ": 2.0,"))
    pairs = [("a b e", "a c e"), ("d b e", "a c e"), ("a c e", "e"), ("a c e", "d b e")]
    write("pairs.jsonl", pairs_text(*pairs, ("a b", "d")))
    write("export.json", "{}")
    first = write("first.gr", GRAMMAR)
    second = write("second.gr", GRAMMAR.replace("2 ROOT d b", "4 ROOT d b"))
    flags = ["--grammar", first, "--grammar", second, "--regions", tmp_path / "r.csv"]
    result = synlm.run("suite", tmp_path, *flags, "--format", "csv")
    found = table(result.out)
    own = found[found.model == str(first)]
    expected = {"pairs": 3, "toy": 1, "overall": 4, "mean of suites": 4, "toy, prediction 2": 1}
    assert own.correct.to_dict() == expected
    assert list(found.loc["toy"].correct) == [1, 2]
    assert list(own.accuracy) == pytest.approx([3 / 5, 1 / 3, 1 / 2, 7 / 15, 1 / 3])
    for row in own.drop("mean of suites").itertuples():
        assert (row.low, row.high) == pytest.approx(
            binomtest(row.correct, row.items).proportion_ci(method="wilson")
        )
    interval = mean_interval(np.array([3, 1]), np.array([5, 3]))
    assert (own.low["mean of suites"], own.high["mean of suites"]) == pytest.approx(interval)
    assert "first.gr ties, or nearly, on 1 item (toy 7)" in result.err
    regions = pd.read_csv(tmp_path / "r.csv").query("suite == 'toy' and item == 1").head(8)
    assert list(regions.surprisal) == pytest.approx([1, math.log2(4 / 3), 0, 0, 1, 2, 0, 0])
    assert list(regions.region_name.dropna()) == ["verb", "verb"]
    printed = synlm(
        "suite", tmp_path / "toy.json", "--grammar", first, "--plot", tmp_path / "p.svg"
    )
    assert "0.333 [0.06, 0.79]" in printed
    assert "after the start token" in printed
    assert "toy: 1 of 3 right" in (tmp_path / "p.svg").read_text()


PAIRS = [("a b e", "a c e"), ("a c e", "d b e"), ("d c e", "a c e")]  # right, wrong, right


def delimited(header, separator=",", rows=PAIRS):
    return "".join(separator.join(row) + "\n" for row in [header.split(","), *rows])


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("p.csv", delimited("sentence_good,sentence_bad"), []),
        (
            "p.csv",
            "\ufeff" + delimited("Good sentence,Bad sentence", ";").replace("\n", "\r\n"),
            [],
        ),
        ("p.tsv", delimited("wrong_sen,sen", "\t", [pair[::-1] for pair in PAIRS]), []),
        (
            "p.csv",
            delimited("source_sentence,target_sentence,PID", rows=[(*pair, "x") for pair in PAIRS]),
            [],
        ),
        ("p.csv", delimited("bad,good"), ["--good", "Bad", "--bad", "good"]),
        (
            "p.json",
            json.dumps([{"good_sentence": good, "bad_sentence": bad} for good, bad in PAIRS]),
            [],
        ),
        (
            "p.jsonl",
            "\n".join(json.dumps({"A": a, "B": b}) for a, b in PAIRS),
            ["--good", "A", "--bad", "B"],
        ),
        ("p.txt", "".join(f"True\t{good}\nFalse\t{bad}\n" for good, bad in PAIRS), []),
    ],
    ids=["BLiMP", "spreadsheet", "MultiBLiMP", "RuBLiMP", "named", "JBLiMP", "named keys", "CLAMS"],
)
def test_minimal_pairs_in_each_format(synlm, write, tmp_path, name, text, flags):
    write(name, text)
    write("README.txt", "The pairs are good, bad or worse.\n")
    grammar = write("g.gr", GRAMMAR)
    flags = ["--grammar", grammar, "--regions", tmp_path / "r.csv", "--format", "csv", *flags]
    # The second time, the folder holds the regions of the first.
    for path in (tmp_path / name, tmp_path):
        assert table(synlm("suite", path, *flags)).correct.to_dict() == {"p": 2, "overall": 2}
        regions = pd.read_csv(tmp_path / "r.csv")
        assert list(regions.content) == [sentence for pair in PAIRS for sentence in pair]
        assert list(regions.correct[::2]) == [1, 0, 1]


def test_a_suite_about_licensing_is_not_taken_for_a_licence(write, tmp_path):
    for name in ("licensed.csv", "license_npi.csv", "unlicensed.csv", "LICENSE-MIT.txt"):
        write(name, "good,bad\na b e,a c e\n")
    names = [suite.name for suite in read_suites(tmp_path)]
    assert names == ["license_npi", "licensed", "unlicensed"]


def test_a_column_is_not_taken_for_one_that_lacks_its_punctuation():
    frame = pd.DataFrame(PAIRS, columns=["good", "bad"]).assign(**{"No": "x", "No.": list("aab")})
    assert [suite.name for suite in read_suites(frame, PairLayout(group="no."))] == ["a", "b"]


@pytest.mark.parametrize("saved", [False, True], ids=["data frame", "Excel"])
def test_pairs_are_grouped_by_a_column(write, tmp_path, saved):
    frame = pd.DataFrame(PAIRS, columns=["right", "wrong"]).assign(Kind=["x", "y", "x"])
    frame.to_excel(tmp_path / "p.xlsx", index=False)
    source = tmp_path / "p.xlsx" if saved else frame
    found = hf_synlm.suite(
        source, grammar=write("g.gr", GRAMMAR), good="right", bad="wrong", group="Kind"
    )
    rows = found[["suite", "correct", "items"]].to_numpy().tolist()
    assert rows[:3] == [["x", 2, 2], ["y", 0, 1], ["overall", 2, 3]]


@pytest.mark.parametrize("retyped", ["KIND", "kind.", "ｋｉｎｄ"])
def test_a_group_that_is_typed_in_two_ways_is_pointed_out(write, retyped):
    frame = pd.DataFrame(PAIRS, columns=["good", "bad"]).assign(label=["kind", "other", retyped])
    grammar, message = write("g.gr", GRAMMAR), f"'kind' and '{retyped}' were kept apart"
    with pytest.warns(hf_synlm.InputWarning, match=message):
        assert list(hf_synlm.suite(frame, grammar=grammar, group="label")["items"][:3]) == [1, 1, 1]
    with pytest.warns(hf_synlm.InputWarning, match=message):
        found = hf_synlm.surprisal(
            frame, grammar=grammar, column="good", group="label", by="sentence"
        )
    assert len(found) == 3


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (
            delimited("source_sentence,target_sentence"),
            [],
            "the columns that --good and --bad name",
        ),
        (delimited("good,bad"), ["--good", "right", "--bad", "bad"], "the columns right and bad"),
        (delimited("good,bad"), ["--good", "good"], "give both --good and --bad"),
        (delimited("good,bad"), ["--good", "good", "--bad", "Good"], "both name the column good"),
        (delimited("good,bad"), ["--group", "kind"], "no column 'kind'"),
        ("good,bad\na,b\nc,\n", [], "line 3: bad is empty"),
        ("True\ta\nFalse\tb\nFalse\tc\n", [], "line 3: this last sentence has no partner"),
        ("True\ta\nTrue\tb\n", [], "line 2: this sentence and the one before are both good"),
        ("True\t1\ta\nFalse\t1\tb\n", [], "line 1: expected only a label and a sentence"),
        ("True\ta\t\tb\nFalse\ta\t\tc\n", [], "line 1: expected only a label and a sentence"),
        ("a b e\na c e\n", [], "give --rows good,bad or --rows bad,good"),
        ("sentence\na b e\na c e\n", [], "give --rows good,bad or --rows bad,good"),
        ("a b e\na c e\nd b e\n", ["--rows", "good,bad"], "line 3: this last sentence has no"),
        ("a b e\na c e\n", ["--rows", "good"], "--rows is good,bad or bad,good"),
        ("text,label\na,0\nb,1\n", ["--rows", "good,bad"], "line 2: the label says"),
        ("text,label\na,1\nb,2\n", [], "line 3: the label '2' does not say"),
        ("prefix,good,bad\na,b e,c e\n", [], "give --prefix prefix to put those first"),
        ("good,bad,kind\na,b,x\nc,d,\n", ["--group", "kind"], "line 3: the kind is empty"),
        ("good,bad\nready%2C he is,b\n", [], "line 2: 'ready%2C' has %2C"),
    ],
    ids=range(19),
)
def test_faulty_pairs_are_refused(synlm, write, text, flags, message):
    assert message in synlm.refuses("suite", write("p.txt", text), "--model", "absent", *flags)


def on_rows(line, *, is_bad_first=False):
    """PAIRS with one sentence on each line, which `line` makes of the sentence and its label."""
    rows = [[line(good, 1), line(bad, 0)] for good, bad in PAIRS]
    return "".join(f"{text}\n" for pair in rows for text in (pair[::-1] if is_bad_first else pair))


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("p.txt", on_rows(lambda text, _: text, is_bad_first=True), ["--rows", "bad,good"]),
        ("p.txt", on_rows(lambda text, _: text), ["--rows", "Good, Bad"]),
        ("p.csv", ",0,1,2,3\n" + on_rows(lambda text, label: f"7,x,y,{text},{label}"), []),
        (
            "p.csv",
            "sentence,label\n" + on_rows(lambda text, label: f"{text},{label}", is_bad_first=True),
            [],
        ),
        (
            "p.jsonl",
            on_rows(lambda text, label: json.dumps({"s": text, "ok": bool(label)})),
            ["--column", "s", "--label", "ok"],
        ),
        (
            "p.tsv",
            "n\tSatz\n" + on_rows(lambda text, _: f"1\t{text}"),
            ["--column", "satz", "--rows", "good,bad"],
        ),
    ],
    ids=["Zorro", "good first", "CLiMP", "labels", "named keys", "table without labels"],
)
def test_pairs_on_successive_rows(synlm, write, tmp_path, name, text, flags):
    regions = tmp_path / "r.csv"
    grammar = write("g.gr", GRAMMAR)
    synlm("suite", write(name, text), "--grammar", grammar, "--regions", regions, *flags)
    assert list(pd.read_csv(regions).content) == [sentence for pair in PAIRS for sentence in pair]
    assert list(pd.read_csv(regions).correct[::2]) == [1, 0, 1]


@pytest.mark.parametrize(
    ("row", "sentences"),
    [
        (["a", "b e", "c e"], ["a b e", "a c e"]),
        (["", "a b e", "a c e"], ["a b e", "a c e"]),
        (["a ", ", b", " c"], ["a, b", "a c"]),
        (["猫が", "寝る", "寝ます"], ["猫が寝る", "猫が寝ます"]),
    ],
)
@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
def test_a_prefix_is_joined_to_both_continuations(write, tmp_path, row, sentences):
    pairs = pd.DataFrame([row], columns=["start", "good", "bad"])
    grammar = write("g.gr", GRAMMAR)
    hf_synlm.suite(pairs, grammar=grammar, prefix="start", regions=tmp_path / "r.csv")
    assert list(pd.read_csv(tmp_path / "r.csv").content) == sentences


def test_a_faulty_table_in_a_folder_is_not_skipped(synlm, write, tmp_path):
    write("p.csv", delimited("good,bad"))
    write("q.csv", "good,bad\nwell, a,b\n")
    assert "q.csv, line 2" in synlm.refuses("suite", tmp_path, "--model", "absent")


def test_items_keep_their_places_across_batches(synlm, write):
    right, wrong = ("A b e.", "A c e."), ("A c e.", "A b e.")
    path = write("p.jsonl", pairs_text(*[wrong, right, right] * 700))
    flags = ["--grammar", write("g.gr", GRAMMAR), "--lowercase", "--drop-punctuation"]
    synlm("suite", path, *flags, "--regions", path.parent / "r.tsv")
    assert list(pd.read_table(path.parent / "r.tsv").correct[::2]) == [0, 1, 1] * 700


@pytest.mark.parametrize("model_type", [*prefixes.PACKABLE, "bloom"])
def test_shared_beginnings_give_the_costs_of_one_pass_a_sentence(model_type):
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "word_embed_proj_dim": 16, "intermediate_size": 23, "ffn_dim": 23}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
    sizes |= {"vocab_size": 11, "pad_token_id": 0}
    window = {"sliding_window": 7} if model_type == "mistral" else {}
    config = AutoConfig.for_model(model_type, **sizes, **window)
    model = AutoModelForCausalLM.from_config(config).eval()
    random = np.random.default_rng(0)
    rows = [
        random.integers(1, 3, length).tolist() for length in [1, 2, 2, 3, 5, 5, 5, 7, 7, 13, 19]
    ]
    rows += [rows[-1][:6], rows[4]]
    boundary = np.arange(11) % 3 == 0
    with torch.no_grad():
        for weights in model.parameters():
            weights.normal_(std=0.5)
        plain = [model(torch.tensor([row])).logits[0, :-1].softmax(-1).numpy() for row in rows]
    read = []
    model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, __: read.append(inputs[0].numel())
    )
    for batch_size in (1, 32):
        read.clear()
        costs = prefixes.shared_costs(model, Sequences.of(rows), batch_size, boundary)
        expected = [
            [1, *own[range(len(own)), row[1:]]] for own, row in zip(plain, rows, strict=True)
        ]
        np.testing.assert_allclose(costs.nats, -np.log(np.concatenate(expected)), atol=1e-4)
        expected = [[1, *own[:, boundary].sum(1)] for own in plain]
        np.testing.assert_allclose(
            costs.boundary_nats, -np.log(np.concatenate(expected)), atol=1e-4
        )
    if model_type not in ("bloom", "mistral"):
        assert read == [len({tuple(row[:end]) for row in rows for end in range(1, len(row))})]


def counts(synlm, shared, paths, *flags):
    result = synlm.run("suite", *paths, "--model", GPT2, "--format", "csv", *flags)
    assert result.status == 0, result.err
    found = table(result.out)
    with (shared / "expected/suites-gpt2.csv").open() as file:
        column = "correct_without_start" if flags else "correct"
        expected = {row["suite"]: int(row[column]) for row in csv.DictReader(file) if row[column]}
    assert set(found.start_token) == {"no" if flags else "yes"}
    return found.correct[found.index.isin(expected)].to_dict(), expected


@pytest.mark.parametrize("flags", [[], ["--no-start-token"]])
def test_gpt2_on_one_suite(synlm, shared, pretrained, flags):
    pretrained(GPT2)
    found, expected = counts(synlm, shared, [shared / "data/syntaxgym/number_prep.json"], *flags)
    assert found == {"number_prep": expected["number_prep"]}


@pytest.mark.reproduction
@pytest.mark.parametrize("flags", [[], ["--no-start-token"]])
def test_gpt2_has_the_published_counts(synlm, shared, pretrained, flags):
    pretrained(GPT2)
    blimp = [] if flags else [shared / "data/blimp-anaphor_number_agreement.jsonl"]
    found, expected = counts(synlm, shared, [shared / "data/syntaxgym", *blimp], *flags)
    assert found == expected


@pytest.mark.parametrize(
    ("metric", "bits"),
    [("sum", 3), ("mean", 1), ("median", 1), ("range", 2), ("min", 0), ("max", 2)],
)
def test_a_regions_metric(synlm, write, metric, bits):
    """Its words take 1, 2 and 0 bits."""
    text = suite_text(f"(1;%only%) = {bits}", items=[item(1, only=["a c e"])], metric=metric)
    printed = synlm(
        "suite", write("s.json", text), "--grammar", write("g.gr", GRAMMAR), "--format", "csv"
    )
    assert table(printed).correct["toy"] == 1


@pytest.fixture(scope="module")
def gpt2(tiny_pretrained):
    return tiny_pretrained("distilbert/distilgpt2")


def test_a_line_break_in_a_pair_stays(gpt2, write, tmp_path):
    (model, tokenizer), sentences = gpt2, ["The owls\nsleep.", "The owls  sleep."]
    path = write("p.csv", 'good,bad\n"{}",{}\n'.format(*sentences))
    hf_synlm.suite(path, gpt2, regions=tmp_path / "r.csv")
    for sentence, bits in zip(sentences, pd.read_csv(tmp_path / "r.csv").surprisal, strict=True):
        ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer(sentence).input_ids]])
        assert bits == pytest.approx(
            model(ids, labels=ids).loss.item() * (ids.numel() - 1) / math.log(2), abs=1e-3
        )


def test_suites_share_their_beginnings_and_stop_at_the_last_region_named(gpt2, write):
    items = [
        [item(1, only=["The owl", verb, "all day long"])]
        for verb in ("often sleeps", "never sleeps")
    ]
    paths = [
        write(f"{n}.json", suite_text("(2;%only%) > 0", items=items[n], name=str(n)))
        for n in range(2)
    ]
    model, read = load_model(gpt2), []
    embeddings = gpt2[0].get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0][0])):
        hf_synlm.suite(paths, model)
    assert [gpt2[1].decode(ids) for ids in read] == ["<|endoftext|>The owl never often"]


def test_a_mean_is_over_a_models_tokens_and_not_over_words(gpt2, write, tmp_path):
    model, tokenizer = gpt2
    text = suite_text(
        "(2;%only%) > 0", items=[item(1, only=["The", "blicket sleeps"])], metric="mean"
    )
    hf_synlm.suite(write("s.json", text), gpt2, regions=tmp_path / "regions.csv")
    ids = torch.tensor([tokenizer.bos_token_id, *tokenizer("The blicket sleeps").input_ids])
    logits = model(ids[None]).logits[0]
    nats = torch.nn.functional.cross_entropy(logits[1:-1], ids[2:], reduction="none")
    assert len(nats) > 2
    assert pd.read_csv(tmp_path / "regions.csv").surprisal[1] == pytest.approx(
        nats.mean().item() / math.log(2), abs=1e-3
    )


def test_suites_of_one_name_in_one_file_are_kept_apart(write):
    path = write("two.jsonl", f"{suite_text()}\n{suite_text()}\n")
    assert [suite.name for suite in read_suites(path)] == [f"toy ({path})", f"toy ({path}) (2)"]


@pytest.mark.parametrize("name", ["overall", "mean of suites"])
def test_a_suite_is_not_named_like_a_total(name, write):
    own = write(f"{name}.csv", "good,bad\na c,c a\n")
    other = write("other.csv", "good,bad\nc b,b c\nd b,b d\n")
    grammar = write("small.cfg", "S -> A B\nA -> 'a' | 'b'\nB -> 'c' | 'd'\n")
    rows = hf_synlm.suite([own, other], grammar=grammar)
    assert list(rows.suite) == [f"{name} ({own})", "other", "overall", "mean of suites"]


def test_rows_of_different_pairs_are_not_paired(synlm, write):
    grammar = ["--grammar", write("g.gr", "8 ROOT w\n4 ROOT x\n2 ROOT y\n1 ROOT z\n")]
    mixed = write("p.csv", "id,sentence,label\n1,w,1\n2,z,0\n2,y,1\n1,x,0\n")
    assert "line 3: this row and the one before" in synlm.refuses("suite", mixed, *grammar)
    numbered = write("q.csv", "id,sentence,label\n1,w,1\n2,x,0\n3,y,1\n4,z,0\n")
    assert "1.000" in synlm("suite", numbered, *grammar)
    columns = write("r.csv", "good,bad\nw,x\n")
    assert "--rows had no effect" in synlm.run("suite", columns, *grammar, "--rows", "bad,good").err
    restarting = write("s.csv", "uid,id,sentence,label\na,1,w,1\na,2,x,0\nb,1,y,1\nb,2,z,0\n")
    assert "1.000" in synlm("suite", restarting, *grammar)
