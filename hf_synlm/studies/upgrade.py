"""Converting a run folder of an older format as it loads. No other code knows of those formats.

hf_synlm 0.1 wrote formats 1 and 2, hf_synlm 0.2 wrote format 3, and 0.3 writes format 4.

In run.json, `config` has all settings of the last command, `settings` has those that decide all
results, and `model_settings` has each model's own. A line of results.jsonl has a `result`, a `key`
that starts with the model's name, and the versions of the code that made the model (`version`) and
the corpus (`corpus`).

Where old results are known to be wrong, a step adds a warning to run.json. It goes under
`corrections` if running the study again cures it, and under `faults` if only a new folder does.
"""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.io.documents import parse_json
from hf_synlm.io.errors import some
from hf_synlm.io.files import read_text

if TYPE_CHECKING:
    from hf_synlm.studies.reading.words import Trials

Json = dict[str, Any]

# Format 1 kept no list of its tables and reports, so each is known by a pattern in its content.
_FORMAT_1_FILES = {
    "perplexities.csv": rb"\Amodel,fold,order,comp,perplexity,bits_per_word",
    "*scores.csv": rb"\Amodel,metric,mean,std,(p_value,p_corrected,ci_low,ci_high|stage)\n",
    "links.csv": rb"\Amodel,metric,mean,std,link\n",
    "effects.csv": rb"\Amodel,term,kind,effect,std,percent\n",
    "curves.csv": rb"\Amodel,fold,order,comp,stage,perplexity,bits_per_word\n",
    "pairs.csv": rb"\Amodel,fold,order,comp,condition,correct,pairs,accuracy\n",
    "kl.csv": (
        rb"\Agrammar,k,m,kl,kl_corpus,structure_accuracy,model,exact,standard_error,cross_entropy\n"
    ),
    "report.html": rb"<h2>Reproduce this run</h2>",
    "table.tex": rb"% Needs \\usepackage\{booktabs\}\.",
    "table.md": rb"\| --- \| --: \|",
}
_FORMAT_1_FIGURES = re.compile(
    r"scores|frequencies|heat_map|against_frequency|effects|curves|minimal_pairs|chains|kl_.*"
)
_WRONG_ORDERS = (
    "Results that hf_synlm 0.1 computed on this treebank are wrong: it misplaced dependents, most "
    "of all in verb-initial languages, and could train on copies of test sentences. Run the study "
    "again to renew them."
)
# Unless they are decoders, these models attend in both directions. Format 2 accepted them.
_SEEING_AHEAD = re.compile(
    r"bert(-generation)?|big_bird|(camem|megatron-|rem|roc_)bert|cpmant|data2vec-text|electra"
    r"|ernie|roformer|xlm|xlnet|(xlm-)?roberta.*"
)
_SAW_AHEAD = (
    "The results of {model} are wrong: it attends in both directions, and saw the words that it "
    "scored."
)
_COPIES = (
    "Results that hf_synlm 0.1 computed on this text are too good if it repeats sentences, since "
    "copies of test sentences were trained on. Run the study again: it renews them if so."
)
_OLDER_BASE = (
    "This run was made when wordorder was the grammar that is now called unmarked. If your grammar "
    "has `base: wordorder`, write `base: unmarked` to add to the run or to repeat it."
)
_SEEN_PAIRS = (
    "The minimal pairs of {models} are from before hf_synlm 0.3, and hold training sentences, so "
    "their accuracy is too high. Run the study in a new folder to get pairs that are unseen."
)
_UNCROSSED = (
    "In the results from before hf_synlm 0.3, as_attested and the share that is word for word are "
    "too high: they ignore that sentences with crossing arcs were rewritten."
)
_ARPA_FILE = re.compile(r".*\.(arpa|lm)(\.gz)?", re.IGNORECASE)
_MISSING_START = (
    "hf_synlm 0.2 gave wrong surprisals under a chat model, and late in a very long text under a "
    "model whose tokenizer adds a start token. GPT-2's were right. To renew them, run the study "
    "again with the same --model."
)
# A fold of a real text tests on one of ten parts, and trains on eight. Such folds share data, and
# this ratio says how much to widen an interval over them.
_TEST_OVER_TRAIN = 1 / 8
_CHECKPOINTS = "models/*/fold*/*/*"
_READING_TABLE = "table.json.gz"
# For each study, the files that it stored beside its results before format 4.
_UNLISTED_FILES = {
    "wordorder": ("typology.json", _CHECKPOINTS, "words/fold*/**/*.parquet"),
    "impossible": (_CHECKPOINTS,),
    "languages": (_CHECKPOINTS, "orderings/random-*.csv"),
    "reading": (_READING_TABLE,),
}


def upgrade(folder: Path, description: Json, lines: list[Json]) -> None:
    """Bring what was read from a run folder to today's format, in place. No file changes.

    Most steps write out a default of the older release, so that the run keeps its meaning.

    Args:
        folder: The run folder.
        description: The content of its run.json.
        lines: The parsed lines of its results.jsonl.
    """
    if description["format_version"] < 2:
        _from_format_1(folder, description, lines)
    if description["format_version"] < 3:
        _from_format_2(description, lines)
    if description["format_version"] < 4:
        _from_format_3(description, lines)


def _from_format_1(folder: Path, description: Json, lines: list[Json]) -> None:
    # Only users' models had versions, and those lack the digest that identifies their code.
    versions = {}
    for model, settings in description["model_settings"].items():
        if "version" in settings:
            versions[model] = f"{settings.pop('version')}+unknown"
    for line in lines:
        line.setdefault("version", versions.get(line["key"][0], "1"))
    config = description["config"]
    # Each of the user's models gets the list of plugins that may define it.
    description["plugins"] = dict.fromkeys(versions, config.get("plugins") or [])
    if description["study"] == "wordorder":
        description.setdefault("source", {"kind": "grammar", "name": Path(config["grammar"]).name})
    # A file may be written again only while it has one of the digests that are listed for it.
    description["files"] = {
        path.relative_to(folder).as_posix(): [hashlib.sha256(path.read_bytes()).hexdigest()]
        for path in _files_of_format_1(folder)
    }


def _files_of_format_1(folder: Path) -> list[Path]:
    """Return the tables, report and figures that look as format 1 wrote them."""
    found = []
    for name, pattern in _FORMAT_1_FILES.items():
        found += [path for path in folder.glob(name) if _has(path, pattern)]
    for path in folder.glob("figures/*.pdf"):
        if _FORMAT_1_FIGURES.fullmatch(path.stem) and _has(path, rb"/Creator \(Matplotlib"):
            found.append(path)
    return found


def _has(path: Path, pattern: bytes) -> bool:
    return path.is_file() and re.search(pattern, path.read_bytes()) is not None


def _from_format_2(description: Json, lines: list[Json]) -> None:
    """Write out the defaults that format 3 changed, and flag the results that were wrong."""
    study, config, settings = description["study"], description["config"], description["settings"]
    models = description["model_settings"]
    for line in lines:
        line.setdefault("version", "1")
        line.setdefault("corpus", 1)
        # A user's model could be called measures, which now names the measures of a corpus.
        # A model's result is a list, in which `row` names each entry's line of the study's table.
        if line["key"][0] == "measures" and isinstance(line["result"], list):
            line["key"][0] = "measures-model"
            line["result"] = [row | {"row": "measures-model"} for row in line["result"]]
            models.setdefault("measures-model", models["measures"])
    if config.get("treebank") or config.get("text"):
        description["corrections"] = [_WRONG_ORDERS if study == "wordorder" else _COPIES]
    _keep_grammar(description)
    if study in ("wordorder", "impossible"):
        if settings.get("training_seed") is None:  # all languages trained from the one seed
            settings["training_seed"] = config["training_seed"] = settings["seed"]
        config["keep_diverged"] = not config.pop("exclude_diverged", False)
        for name, model in models.items():
            if _sees_ahead(model.get("architecture", {})):
                description.setdefault("faults", []).append(_SAW_AHEAD.format(model=name))
            if "beam" in model:  # no search was guided by the true grammar's parses
                model.setdefault("guide", False)
            if "shots" in model:  # a few-shot model had only one prompt
                model["prompts"] = 1
    if study == "impossible":
        description["test_over_train"] = _TEST_OVER_TRAIN


def _sees_ahead(architecture: Json) -> bool:
    is_causal = architecture.get("is_decoder") or architecture.get("causal")
    return bool(_SEEING_AHEAD.fullmatch(architecture.get("model_type", ""))) and not is_causal


def _keep_grammar(description: Json) -> None:
    """Rename the built-in grammar `wordorder` to `unmarked`, which is today's name for it.

    The setting is `NAME` or `NAME:ORDER`. A user's grammar may also name `wordorder` as its `base`,
    but that file is not ours to change.
    """
    config = description["config"]
    name, colon, order = (config.get("grammar") or "").partition(":")
    source = description.get("source") or {"kind": "grammar", "name": name}
    if not name or source.get("kind") != "grammar":
        return
    description["wordorder_means"] = "unmarked"  # `_note_older_base_grammar` takes this out again
    if name == "wordorder" and source["name"].startswith(name):
        config["grammar"] = source["name"] = f"unmarked{colon}{order}"
        flag = f" --grammar {config['grammar']}"
        description["commands"] = [
            re.sub(r" --grammar \S+", "", text) + flag for text in description["commands"]
        ]


def _from_format_3(description: Json, lines: list[Json]) -> None:
    """Take one named step for each thing that format 4 changed."""
    _mark_earlier_commands(description)
    _note_older_base_grammar(description)
    _keep_reading_defaults(description)
    _flag_missing_start_tokens(description, lines)
    _keep_the_papers_unit(description)
    _record_shared_folds(description)
    _flag_seen_pairs(description, lines)
    _flag_uncrossed_shares(description)
    _leave_commits_unknown(description)
    _keep_the_papers_recipe(description)


def _mark_earlier_commands(description: Json) -> None:
    """Let the report say that the stored commands were run under other defaults."""
    description["commands_of_earlier_release"] = len(description["commands"])


def _note_older_base_grammar(description: Json) -> None:
    """Say how a user's grammar that was built on the first `wordorder` can still be used."""
    older_base = description.pop("wordorder_means", None)
    grammar = (description["config"].get("grammar") or "").partition(":")[0]
    if older_base and grammar.lower().endswith((".yaml", ".yml")):
        description.setdefault("notes", {})["older base"] = [_OLDER_BASE]


def _keep_reading_defaults(description: Json) -> None:
    """Write out what a reading run of format 3 did without being asked.

    No code stood for a missing response, and no response was an outlier. Each text, which the
    columns of `group` mark, was an item of its own.
    """
    if description["study"] != "reading":
        return
    description["table_file"] = _READING_TABLE
    config = description["config"]
    config |= {"missing": ["none"], "range": ["-inf", "inf"], "item": config["group"]}
    # If the column of log frequencies held counts, their logs were taken. Only a note records that.
    notes = description.get("notes", {}).get("table", [])
    if any("holds frequencies and not logs" in text for text in notes):
        config["counts"] = config["frequency"]
        config["frequency"] = None


def _keep_the_papers_unit(description: Json) -> None:
    """Keep the unit of cost in which the word orders were scored against typology.

    That was perplexity (`paper`), as in Kuribayashi et al. (2024). Where the languages differed in
    length, it was bits per sentence (`bits`).
    """
    if description["study"] == "wordorder":
        orders = Orders(tuple(Switch(**switch) for switch in description["switches"]))
        description["config"]["unit"] = "bits" if orders.differ_in_length else "paper"


def _record_shared_folds(description: Json) -> None:
    """Record that the folds of a real text share training data, which widens their intervals."""
    is_real_text = description["study"] == "languages" or description["config"].get("treebank")
    if is_real_text:
        description["test_over_train"] = _TEST_OVER_TRAIN


def _flag_seen_pairs(description: Json, lines: list[Json]) -> None:
    """Minimal pairs could hold training sentences."""
    if description["study"] != "wordorder":
        return
    finished = {line["key"][0] for line in lines}
    settings = description["model_settings"]
    models = [model for model in settings if model in finished and settings[model].get("pairs")]
    if models:
        description.setdefault("faults", []).append(_SEEN_PAIRS.format(models=some(models)))


def _flag_uncrossed_shares(description: Json) -> None:
    """Warn of `as_attested`, the share of sentences whose words stand as they do in the text.

    It was counted against the text with its crossing arcs undone.
    """
    if description["study"] == "languages":
        description.setdefault("faults", []).append(_UNCROSSED)


def _flag_missing_start_tokens(description: Json, lines: list[Json]) -> None:
    """A reading run's pretrained models may have been scored without their true start token."""
    if description["study"] != "reading":
        return
    # A key of one field names a column of the user's table, and not a model.
    models = {line["key"][0] for line in lines if len(line["key"]) > 1}
    if any(not _ARPA_FILE.fullmatch(model) for model in models):
        description.setdefault("corrections", []).append(_MISSING_START)


def _leave_commits_unknown(description: Json) -> None:
    """Few-shot models did not record their commit on the Hub, and must not claim today's."""
    for settings in description["model_settings"].values():
        if "shots" in settings:
            settings.setdefault("commit", None)


def _keep_the_papers_recipe(description: Json) -> None:
    """Every neural model was trained as in Kuribayashi et al. (2024), which is `paper` today."""
    for settings in description["model_settings"].values():
        if "learning_rate" in settings and "architecture" in settings:  # a trained neural model
            settings["training"] = description["config"]["training"] = "paper"


def unlisted_files(folder: Path, description: Json) -> dict[str, list[str] | None]:
    """Return the files that an older format stored beside its results, and kept no list of.

    Args:
        folder: The run folder.
        description: The content of its run.json, which is empty for a new folder.

    Returns:
        The files' names, each with None in place of its digests. To an `OutputFolder` that means
        that hf_synlm wrote the file, whatever it holds.
    """
    if not description or description["format_version"] >= 4:
        return {}
    patterns = _UNLISTED_FILES.get(description["study"], ())
    paths = [path for pattern in patterns for path in folder.glob(pattern)]
    return {path.relative_to(folder).as_posix(): None for path in paths if path.is_file()}


def older_reading_trials(folder: Path) -> "Trials":
    """Open the table in a reading run's `folder` of format 3, which stored that table as JSON."""
    import numpy as np
    import pandas as pd

    from hf_synlm.studies.reading.terms import Term
    from hf_synlm.studies.reading.words import Response, Status, Trials, Words

    path = folder / _READING_TABLE
    text = read_text(path, composed=False)  # without Unicode normalisation, as it was stored
    stored = parse_json(path, line=None, text=text, required="forms")
    header, columns = zip(*stored["columns"], strict=True)
    rows = pd.DataFrame(dict(enumerate(columns))).set_axis(list(header), axis=1)
    word_of_row = np.array(stored["word_of_row"])
    words = Words(
        forms=stored["forms"],
        items=np.array(stored["texts"]),  # each text was an item of its own
        predictors={name: np.array(values) for name, values in stored["predictors"].items()},
        **{key: np.array(stored[key]) for key in ("texts", "places", "sentences", "log_frequency")},
    )
    responses = {}
    column_names = [typed.strip() for typed in header]
    for name in stored["responses"]:
        values = np.array(columns[column_names.index(name)], float)
        statuses = np.where(np.isnan(values), Status.EMPTY, Status.KEPT)
        # Each status needs a reason for leaving a row out, but only an empty cell was one.
        reasons = [f"no {name}" if status == Status.EMPTY else "" for status in Status]
        responses[name] = Response(values, statuses, reasons)
    terms = []
    for name, values in stored["terms"].items():
        terms.append(Term.of_numbers(name, np.array(values, float)[word_of_row]))
    return Trials(rows, word_of_row, words, responses, terms)
