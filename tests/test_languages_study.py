import gzip
import html
import json
import math
import shlex
import shutil
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from treebanks import conllu, planted

import hf_synlm
from hf_synlm import InputError, languages, load_run, plot, sample
from hf_synlm.trees.orderings import Ordering

pytestmark = pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")

SVO = {"det": -0.4, "amod": -0.1, "case": -0.8, "nsubj": -0.9, "obj": 0.2, "obl": 0.5}
SOV = {"det": -0.4, "amod": -0.1, "case": 0.8, "nsubj": -0.9, "obj": -0.2, "obl": -0.5}
SAMPLE = Path(__file__).parent / "samples/format3/languages"
# A model that writes a line to a file whenever it is trained.
PLUGIN = """
import hf_synlm
from test_languages_study import bigram

def fit(train):
    with open({log!r}, "a") as log:
        print(file=log)
    return bigram(train)

hf_synlm.register_model("counted", fit)
"""


def bigram(train):
    pairs = Counter(pair for words in train for pair in pairwise(["<s>", *words]))
    firsts = Counter(word for words in train for word in ["<s>", *words])

    def bits(words):
        steps = pairwise(["<s>", *words])
        return -sum(math.log2((pairs[pair] + 1) / (firsts[pair[0]] + 99)) for pair in steps)

    return bits


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Three languages of 100 sentences, and a run of them."""
    home = tmp_path_factory.mktemp("languages")
    for seed, (name, positions) in enumerate({"svo": SVO, "sov": SOV, "third": SVO}.items()):
        (home / f"{name}.conllu").write_text(planted(positions, 100, seed, name))
    (home / "plugin.py").write_text(PLUGIN.format(log=str(home / "log")))
    treebanks = sorted(home.glob("*.conllu"))
    settings = {"models": "counted", "plugins": home / "plugin.py", "folds": [0, 2], "jobs": 1}
    languages(treebanks, out=home / "run", **settings)
    return home


@pytest.fixture(scope="module")
def frames(home):
    return load_run(home / "run")


def test_each_saved_grammar_gives_the_corpus_that_was_scored(home, frames):
    rows = frames["perplexities"].set_index(["language", "grammar", "fold"])
    assert len(rows) == 3 * 25 * 2
    files = {name: f"sov/{name}-sov-fold2.csv" for name in ("fitted", "reversed", "shortest")}
    for grammar, file in (files | {"random-7": "random-7.csv", "attested": None}).items():
        texts = sample(
            treebank=home / "sov.conllu", ordering=file and home / "run/orderings" / file
        )
        sentences = [text.split() for text in texts]
        model, test = bigram(sentences[:40] + sentences[60:]), sentences[40:50]
        row = rows.loc["sov", grammar, 2]
        assert row.words == sum(map(len, test))
        assert row.bits_per_word == pytest.approx(sum(map(model, test)) / row.words, rel=1e-9)
    trees = (home / "sov.conllu").read_text().split("\n\n")[40:50]
    words = [line.split("\t") for tree in trees for line in tree.splitlines()]
    length = sum(abs(int(word[0]) - int(word[6])) for word in words if word[6] != "0")
    lengths = rows.loc["sov", :, 2].dependency_length
    assert list(lengths[["attested", "fitted", "reversed"]]) == [length] * 3


def test_the_tables_equal_plain_statistics(home, frames):
    runs = frames["perplexities"].assign(length=lambda rows: rows.dependency_length / rows.words)
    random = [f"random-{number}" for number in range(1, 21)]
    for measure, column in (("counted", "bits_per_word"), ("dependency_length", "length")):
        ranks, overall, agreement, sides = (
            frames[name][frames[name].measure == measure]
            for name in ("ranks", "overall", "agreement", "sides")
        )
        means = runs.pivot_table(column, "language", "grammar").round(10)
        beaten = means[random].gt(means.fitted, axis=0).sum(axis=1)
        assert dict(zip(ranks.language, ranks.beaten, strict=True)) == beaten.to_dict()
        assert list(ranks.p_value) == pytest.approx(list((21 - beaten) / 21))
        mean_ranks = stats.rankdata(means[["fitted", *random]], axis=1).mean(0)
        assert overall.p_value.item() == pytest.approx(np.mean(mean_ranks <= mean_ranks[0]))
        assert overall.wins.item() == (beaten == 20).sum()
        expected = stats.friedmanchisquare(*means[random].T.values).pvalue
        assert overall.agreement_p_value.item() == pytest.approx(expected)
        expected = stats.spearmanr(*means[random].values[:2])[0]
        assert agreement.correlation.iloc[0] == pytest.approx(expected)
        hardness = stats.zscore(means[random].to_numpy(), axis=1, ddof=1).mean(0)
        grammars = [
            pd.read_csv(home / f"run/orderings/{name}.csv", index_col=0).position for name in random
        ]
        memberships = []
        for row in sides.itertuples():
            together = np.array(
                [grammar[row.relation] * grammar[row.other] > 0 for grammar in grammars]
            )
            expected = hardness[together].mean() - hardness[~together].mean()
            assert row.difference == pytest.approx(expected)
            assert row.p_value == pytest.approx(stats.pearsonr(together, hardness).pvalue, abs=0.05)
            assert row.p_corrected >= row.p_value
            memberships.append(together)
        shuffled = np.random.default_rng(1).permuted(np.tile(hardness, (1000, 1)), axis=1)
        greatest = np.abs(
            stats.zscore([hardness, *shuffled], axis=1) @ stats.zscore(memberships, axis=1).T
        ).max(1)
        assert sides.p_corrected.min() == pytest.approx(np.mean(greatest >= greatest[0]), abs=0.05)
    sides = sides.set_index(sides[["relation", "other"]].apply(frozenset, axis=1))
    assert sides.languages_together[frozenset({"det", "obj"})] == 1


def test_the_report_leads_with_the_count_and_its_figures_fit_a_column(home, frames):
    wins = frames["overall"].wins[0]
    findings = (home / "run/report.html").read_text().partition('class="findings">')[2]
    assert findings.startswith(
        f"In {wins} of 3 languages, the fitted grammar is easier for counted than all 20 random"
    )
    figure = plot(home / "run", "bits_against_length_counted", figure_width=3.3)
    assert figure.get_figwidth() == 3.3
    assert [axes.get_title() for axes in figure.axes] == ["sov", "svo", "third"]


def test_a_diverged_run_is_left_out_and_a_missing_fold_gives_no_advantage(home, tmp_path):
    run = shutil.copytree(home / "run", tmp_path / "run")
    lines = [json.loads(line) for line in (run / "results.jsonl").read_text().splitlines()]
    for line in lines:
        _, fold, grammar, _ = line["key"]
        bits = 4 + fold + 0.1 * (grammar != "fitted") + 50 * ((grammar, fold) == ("random-1", 2))
        bits = math.nan if grammar == "random-2" else bits - 0.1 * (grammar == "random-3")
        line["result"][0] |= {"bits_per_word": bits, "perplexity": 2**bits}
    (run / "results.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    ranks = load_run(run)["ranks"].query("measure == 'counted'")
    distinct = ranks[["beaten", "rivals", "p_value"]].drop_duplicates()
    assert distinct.to_numpy().tolist() == [[18, 19, 0.1]]  # one tie


def test_a_planted_pair_of_relations_stands_out_among_hundreds(home, tmp_path):
    run = shutil.copytree(home / "run", tmp_path / "run")
    description = json.loads((run / "run.json").read_text())
    relations = [f"r{number}" for number in range(26)]
    for facts in description["languages"].values():
        facts["sides"] = {relation: [1, 2] for relation in relations}
    (run / "run.json").write_text(json.dumps(description))
    lines = [json.loads(line) for line in (run / "results.jsonl").read_text().splitlines()]
    for line in (line for line in lines if line["key"][2].startswith("random-")):
        positions = Ordering.random(int(line["key"][2].partition("-")[2]), relations).positions
        line["result"][0]["bits_per_word"] = (
            4 + 0.1 * (positions["r1"] * positions["r2"] < 0) + 0.01 * positions["*"]
        )
    (run / "results.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    found = load_run(run)["sides"].query("measure == 'counted' and p_corrected < 0.02")
    assert found[["relation", "other"]].to_numpy().tolist() == [["r1", "r2"]]
    assert found.difference.item() < 0


@pytest.mark.usefixtures("no_figures")
def test_a_folder_grows_without_computing_anything_twice(home, frames, synlm, tmp_path, write):
    flags = ["--out", tmp_path / "run", "--plugins", home / "plugin.py", "--jobs", 1]

    def trainings(*arguments):
        before = (home / "log").stat().st_size
        synlm("languages", *arguments, *flags)
        return (home / "log").stat().st_size - before

    assert trainings(home / "svo.conllu", "--models", "counted", "--folds", 0, "--random", 1) == 6
    edited = tmp_path / "run/orderings/svo/fitted-svo-fold0.csv"
    edited.write_text("relation,position\n*,0.5\n")
    assert trainings(f"Other={home / 'sov.conllu'}", "--ordering", edited) == 7
    assert trainings("--models", "counted,2gram", "--random", 2) == 2 + 1
    assert edited.read_text() == "relation,position\n*,0.5\n"
    grown = load_run(tmp_path / "run")["perplexities"]
    assert grown.groupby(["model", "language"]).size().tolist() == [8] * 4
    whole = frames["perplexities"].replace({"sov": "Other"})
    assert len(grown.merge(whole)) == 2 * 7
    assert "words_each was None" in synlm.refuses("languages", "--words-each", 400, *flags)
    refusal = synlm.refuses("languages", write("svo.conllu", planted(SVO, 60)), *flags)
    assert "the language svo has changed" in refusal
    edited.write_text("relation,position\n*,-0.5\n")
    refusal = synlm.refuses("languages", "--ordering", edited, *flags)
    assert "grammar fitted-svo-fold0 has changed" in refusal


def test_a_release_with_treebanks_that_cannot_be_used(synlm, tmp_path, write):
    good = planted(SVO, 120)
    treebanks = {
        "UD_<b>Good": (good, None),
        "UD_Longer": (planted(SOV, 200), None),
        "UD_Copy": (good, "the same trees as UD_<b>Good"),
        "UD_Small": (planted(SVO, 30), "too small"),
        "UD_Wordless": (conllu("_ NOUN 0 root") * 99, "were removed (every form is _)"),
        "UD_Cycle": (good + conllu("a X 1 dep"), "the heads form a cycle"),
        "UD_Unlabelled": (planted({"det": 1}, 200), "its dependents all have one relation"),
        "UD_Marked": (good.replace("wobj1", "a▁b"), "the word 'a▁b' holds ▁"),
        "UD_Mixed": (planted(SOV, 201), "its files are of the languages en, ga"),
        "UD_Cut": (planted(SOV, 202), "cut-ud-dev.conllu.gz"),
        "UD_Empty": (None, "the folder has no .conllu"),
    }
    for name, (text, _) in treebanks.items():
        (tmp_path / "ud" / name).mkdir(parents=True)
        write(f"ud/{name}/README.md", f"License: that of {name}\n")
        if text:
            write(f"ud/{name}/x-ud-test.conllu.gz", gzip.compress(text.encode()))
    for prefix in ("en_ewt", "ga_idt"):
        write(f"ud/UD_Mixed/{prefix}-ud-dev.conllu", planted(SVO, 9, letter=prefix))
    write("ud/UD_Cut/cut-ud-dev.conllu.gz", gzip.compress(good.encode())[:200])
    flags = ["--words-each", 650, "--random", 1, "--folds", 0, "--jobs", 1]
    flags += ["--out", tmp_path / "run"]
    result = synlm.run("languages", tmp_path / "ud", *flags)
    report = (tmp_path / "run/report.html").read_text()
    assert result.status == 0 and "<b>" not in report
    for name, (_, reason) in treebanks.items():
        for text in (result.err, html.unescape(report)) if reason else ():
            assert reason in text.partition(f"{name} is left out: ")[2].partition("\n")[0]
    used = load_run(tmp_path / "run")["languages"]
    assert list(used.licence) == ["that of UD_<b>Good", "that of UD_Longer"]
    assert used.words.between(650 - 12, 650).all()
    assert "no treebank can be used" in synlm.refuses("languages", tmp_path / "ud/UD_Small", *flags)
    assert "no such file" in synlm.refuses("languages", tmp_path / "ud", tmp_path / "typo", *flags)
    refusal = synlm.refuses("languages", tmp_path / "ud", "--out", tmp_path / "ud/UD_Longer")
    assert "would be overwritten" in refusal
    with pytest.raises(InputError, match="is called x-ud-test too"):
        languages(sorted(tmp_path.glob("ud/*/*.gz")), out=tmp_path / "other")


def test_a_treebank_that_changes_during_the_run_is_refused(synlm, write):
    first = write("first.conllu", planted(SVO, 60))
    second = write("second.conllu", planted(SOV, 60))
    adds_a_tree = PLUGIN.format(log=str(second)).replace("print(", f"print({planted(SOV, 1)!r}, ")
    plugin = write("plugin.py", adds_a_tree)
    flags = ["--models", "counted", "--plugins", plugin, "--random", 1, "--folds", 0, "--jobs", 1]
    result = synlm.run("languages", first, second, *flags, "--out", first.parent / "run")
    assert result.status
    assert "second.conllu: the treebank has changed while the study ran" in result.err


@pytest.mark.usefixtures("no_figures", "short_checks")
def test_a_language_learns_alone_as_among_others_under_neural_and_syntactic_models(
    home, synlm, tmp_path
):
    flags = ["--models", "srn,3gram-lc", "--epochs", 1, "--random", 1, "--folds", 0, "--jobs", 1]
    flags += ["--set", "architectures={srn: {hidden_size: 7, embedding_size: 7}}"]
    printed = synlm(
        "languages", home / "svo.conllu", home / "sov.conllu", *flags, "--out", tmp_path / "both"
    )
    synlm("languages", home / "sov.conllu", *flags, "--out", tmp_path / "alone")
    both, alone = (load_run(tmp_path / name)["perplexities"] for name in ("both", "alone"))
    pd.testing.assert_frame_equal(both[both.language == "sov"].reset_index(drop=True), alone)
    assert alone.bits_per_word.nunique() >= 8
    assert "languages where fitted is best" in printed.splitlines()[0]


def test_the_stored_sample_opens_and_a_cluster_gives_it_again(synlm, tmp_path, monkeypatch):
    import distributed

    monkeypatch.chdir(shutil.copytree(SAMPLE, tmp_path / "copy"))
    [command] = json.loads(Path("run/run.json").read_text())["commands"]
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, **local
    ) as cluster:
        synlm(*shlex.split(command)[1:], "--out", "again", "--scheduler", cluster.scheduler_address)
    for folder in ("run", "again"):
        frames = load_run(folder)
        rows = frames["perplexities"].query("grammar != 'written'")  # the sample has no such row
        frames["perplexities"] = rows.reset_index(drop=True)
        for path in Path("run").glob("*.csv"):
            stored = pd.read_csv(path)
            pd.testing.assert_frame_equal(
                frames[path.stem][stored.columns], stored, check_dtype=False
            )
    for path in Path("run/orderings").rglob("*.csv"):
        assert path.read_text() == Path("again", *path.parts[1:]).read_text()


def test_a_folder_resumes_a_language_whose_name_has_an_equals_sign(write, tmp_path, no_figures):
    treebank = write("size=60.conllu", planted({"det": -0.4, "obj": 0.2}, 60))
    settings = {"out": tmp_path / "run", "models": "1gram", "random": 1, "forms": "upos"}
    hf_synlm.languages([treebank], folds=0, **settings)
    rows = hf_synlm.languages(folds=1, **settings)["perplexities"]
    assert set(zip(rows.language, rows.fold, strict=True)) == {("size=60", 0), ("size=60", 1)}


def test_the_widening_of_intervals_does_not_depend_on_the_last_language_added(
    write, tmp_path, no_figures
):
    settings = {"models": "1gram", "folds": [0], "random": 1, "jobs": 1, "out": tmp_path / "run"}
    languages([write("uneven.conllu", planted(SVO, 55))], **settings)
    languages([write("even.conllu", planted(SOV, 60))], **settings)
    description = json.loads((tmp_path / "run/run.json").read_text())
    shares = {name: facts["test_over_train"] for name, facts in description["languages"].items()}
    assert description["test_over_train"] == shares["uneven"] > shares["even"]
