"""The reading-time study: models score the words, and the regressions use the stored scores.

The fitted table is the one with the times. The stimuli are the table of `--predict`, whose times
the regressions predict. This file does the scoring, and `results.py` the regressions.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from hf_synlm.arrays import Floats
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note
from hf_synlm.io.overwriting import model_files
from hf_synlm.io.tables import Table, frame_table
from hf_synlm.models.hub_names import locate, revision_in
from hf_synlm.models.language_model import LanguageModel
from hf_synlm.models.loading import load_model
from hf_synlm.models.plugins import Plugin
from hf_synlm.models.user_models import UserClass
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.studies.reading.predictors import Predictor, stored_predictors, stored_values
from hf_synlm.studies.reading.regression import Regression
from hf_synlm.studies.reading.results import ReadingRun, stored_stimuli, stored_trials
from hf_synlm.studies.reading.scoring import score_words
from hf_synlm.studies.reading.settings import NONE, ReadingSettings
from hf_synlm.studies.reading.storage import STIMULI_FILE, TABLE_FILE, trials_file
from hf_synlm.studies.reading.table import TrialReader, open_stimuli, open_table
from hf_synlm.studies.reading.word_rows import Columns
from hf_synlm.studies.reading.words import Trials
from hf_synlm.studies.study import Job, Outcome, Results, Study

# Raise a version after a correction, and run folders compute its results again.
_VERSION = "1"
# The scores of Hugging Face models have their own version, so that after a correction to them the
# scores of ARPA files are kept.
_CHECKPOINT_VERSION = "2"


class Scoring(NamedTuple):
    """The work of one model with one context.

    Attributes:
        model: The model's name.
        context: How many earlier words it sees, or `sentence`, or `all`.
        measures: The measures, such as `surprisal`, that the folder lacks for the fitted table.
        of_stimuli: Those that it lacks for the stimuli.
    """

    model: str
    context: int | str
    measures: tuple[str, ...]
    of_stimuli: tuple[str, ...]


class ReadingStudy(Study[ReadingSettings]):
    """The study of how well models and columns predict reading times.

    A `Predictor` is a column of the table, or one measure of a model with one context. Its `source`
    names that column or model. Its result is stored under `key()` for the fitted table, and under
    `key(words)` for the words of the stimuli.

    A result has a model's value for each word. A column's result is empty, since its values are in
    the stored table. So is the result of a measure that a model cannot give, so that the model is
    not loaded for it again.

    Args:
        config: The command's settings.
        folder: The run folder, whose stored table stands in if the command names none.
    """

    name = "reading"
    schema = ReadingSettings

    def __init__(self, config: ReadingSettings, folder: RunFolder) -> None:
        super().__init__(config, folder)
        self.models = list(dict.fromkeys(_model_name(model) for model in config.model or ()))
        self._check_flags(folder)
        stored = stored_predictors(folder)
        # A predictor without a measure is a column of the table.
        of_stored_models = [predictor for predictor in stored if predictor.measure]
        self._wanted = self._wanted_predictors()
        self.trials, self.stimuli = self._read_tables(folder, stored)
        words = self.trials.words
        if self.stimuli is not None:
            # Every model that has been fitted predicts, whether this command names it or not.
            for predictor in of_stored_models:
                lacks_stimuli = predictor.key(self.stimuli.words) not in folder.results
                if lacks_stimuli and predictor not in self._wanted:
                    self._wanted.append(predictor)
        scored = list(dict.fromkeys(predictor.source for predictor in self._wanted))
        all_models = {*scored, *(predictor.source for predictor in of_stored_models)}
        self._columns = list(words.predictors)  # the table's columns that are predictors
        clashing = set(self._columns) & all_models
        if clashing:
            raise InputError(f"{min(clashing)} names both a column and a model; rename the column")

        # A folder refuses a change of its fixed settings. No predictor has settings of its own.
        self.fixed_settings = {"words_digest": words.digest} | self.fixed_settings
        self.model_settings = {name: {} for name in [*self._columns, *scored]}
        self._plugins = [Plugin.named(name) for name in config.plugins or ()]
        class_versions = self._load_plugins()
        self._versions = {model: _version_of(model, folder, class_versions) for model in scored}
        self._forget_notes_on_changed_models(folder)
        self.files = {TABLE_FILE: trials_file(self.trials)}
        if self.stimuli is not None:
            self.files[STIMULI_FILE] = trials_file(self.stimuli)

        # The values that need no scoring: the table's columns, and the scores that the folder has.
        self._known = dict(words.predictors)
        # If the folder's scores are of other words, the runner is about to refuse the command.
        if folder.has_results and folder.description["settings"]["words_digest"] == words.digest:
            for predictor in stored:
                values = stored_values(folder, predictor, words)
                if values is not None and predictor.source not in scored:
                    self._known[predictor.name] = values
        self._require_fittable({})
        if not self._wanted:
            # The results are made from the stored copy, and a large table need not be held twice.
            del self.trials, self._known

    def version(self, model: str) -> str:
        """Return what identifies a model's files, so that a changed one is scored again."""
        return self._versions.get(model, _VERSION)

    def jobs(self, folder: RunFolder, is_done: Callable[[Key], bool]) -> Iterator[Job]:
        """Give the missing work, placed `whole`: in one process, as a model may fill the memory."""
        columns = [(name,) for name in self._columns if not is_done((name,))]
        if columns:
            yield Job(tuple(columns), task=None, kind="columns", placement="whole")
        # One pass of a model gives all its measures.
        by_pass = defaultdict(list)
        for predictor in self._wanted:
            by_pass[predictor.source, predictor.context].append(predictor)
        for (model, context), predictors in by_pass.items():
            missing = [each for each in predictors if not is_done(each.key())]
            keys = [each.key() for each in missing]
            for_stimuli = []
            if self.stimuli is not None:
                stimuli = self.stimuli.words
                for_stimuli = [each for each in predictors if not is_done(each.key(stimuli))]
                keys += [each.key(stimuli) for each in for_stimuli]
            if keys:
                assert context is not None  # only a column has none
                task = Scoring(model, context, _measures(missing), _measures(for_stimuli))
                yield Job(tuple(keys), task, f"{model} (context {context})", placement="whole")

    def work(self, job: Job, device: str) -> Outcome:
        """Score the fitted words, and the stimuli, with one model."""
        results: dict[Key, Any] = {key: {} for key in job.keys}
        if job.task is None:  # columns need no scoring
            return Outcome(results)
        task: Scoring = job.task
        self._load_plugins()  # this may be a worker's process
        model = load_model(task.model, device=self.config.device, dtype=self.config.dtype)
        possible = self._possible_measures(task, model)
        about = {"commit": model.commit} if model.commit else {}
        for trials, wanted in ((self.trials, task.measures), (self.stimuli, task.of_stimuli)):
            measures = [measure for measure in wanted if measure in possible]
            if trials is None or not measures:
                continue
            scores = score_words(trials.words, model, task.context, measures, self.config)
            found = {Predictor(task.model, task.context, name): scores[name] for name in scores}
            if trials is self.trials:
                self._require_fittable({each.name: values for each, values in found.items()})
            for predictor, values in found.items():
                key = predictor.key(None if trials is self.trials else trials.words)
                results[key] = {"values": values.tolist()} | about
        return Outcome(results)

    @classmethod
    def results(cls, folder: RunFolder) -> Results:
        """Fit the regressions to a folder's stored table and scores."""
        from hf_synlm.studies.reading.page import reading_page

        run = ReadingRun(folder)
        return Results(run.frames, lambda: reading_page(run))

    def _check_flags(self, folder: RunFolder) -> None:
        config = self.config
        if not (self.models or config.predictor or folder.has_results):
            raise InputError("give a --model to score, or a --predictor column")
        if config.table is None and not folder.has_results:
            example = "synlm reading times.csv --response rt"
            raise InputError(f"give the table of words and their times first, as in {example}")
        describes_stimuli = config.predict_group or config.predict_sentences or config.critical
        if config.predict is None and describes_stimuli:
            raise InputError("--predict-group, --predict-sentences and --critical need --predict")
        self.ignores(["seed"], "nothing is drawn at random")
        if not self.models:
            self.ignores(["measures", "context_words"], "it is for a --model")
        if not self.models and config.predict is None:
            self.ignores(["batch_size", "device", "plugins"], "it is for a --model")

    def _load_plugins(self) -> dict[str, str]:
        """Run the plugins, and return the version of each class that they register, by its name."""
        versions = {}
        for plugin in self._plugins:
            for architecture in plugin.load().values():
                if isinstance(architecture, UserClass):
                    versions[architecture.model_class.__name__] = architecture.version
        return versions

    def _wanted_predictors(self) -> list[Predictor]:
        measures = dict.fromkeys(["surprisal", *(self.config.measures or ())])
        combinations = product(self.models, self.config.context_words, measures)
        return [Predictor(*combination) for combination in combinations]

    def _read_tables(
        self, folder: RunFolder, stored: list[Predictor]
    ) -> tuple[Trials, Trials | None]:
        """Read the fitted table and any stimuli. What the command leaves out, the folder has."""
        config = self.config
        columns = [predictor.source for predictor in stored if predictor.measure is None]
        # Whether any model, new or stored, reads the words.
        is_scored = bool(self.models) or len(columns) < len(stored)
        with self.reading("table"):  # keeps the warnings under this name, for the report
            if config.table is None:
                table = _stored_table(stored_trials(folder), folder.path / TABLE_FILE)
            else:
                table = open_table(config.table, config.column)
            reader = TrialReader(table, config, columns, is_scored=is_scored)
        with self.reading("stimuli"):
            opened = self._open_stimuli(folder, reader.columns)
            stimuli = None
            self.description = {"table_file": TABLE_FILE, "stimuli": None}
            if opened:
                stimulus_table, stimulus_columns = opened
                stimuli = reader.stimuli(stimulus_table, stimulus_columns, is_scored=is_scored)
                self.description["stimuli"] = stimulus_columns._asdict()
        return reader.trials, stimuli

    def _open_stimuli(self, folder: RunFolder, fitted: Columns) -> tuple[Table, Columns] | None:
        source = self.config.predict
        if isinstance(source, str) and source.lower() == NONE:
            return None
        if source is not None:
            return open_stimuli(self.config, fitted)
        stimuli = stored_stimuli(folder) if folder.has_results else None
        if stimuli is None:
            return None
        name = f"the stored table of --predict (--predict {NONE} drops it)"
        return _stored_table(stimuli, name), Columns(**folder.description["stimuli"])

    def _forget_notes_on_changed_models(self, folder: RunFolder) -> None:
        """Drop what was said of a model, such as its unknown words, once it has changed."""
        stored = folder.description.get("code_versions", {})
        changed = [name for name, now in self._versions.items() if stored.get(name, now) != now]
        if changed:
            said = folder.description["notes"].get("jobs", [])  # the notes of earlier scoring
            # The spaces make a model's name match only as a whole word.
            self.notes["jobs"] = [
                text for text in said if not any(f" {model} " in f" {text}" for model in changed)
            ]

    def _require_fittable(self, new: dict[str, Floats]) -> None:
        """Try the regressions with any `new` scores, to refuse bad input before hours of work."""
        config = self.config
        predictors = self._known | new
        for response, spillover in product(self.trials.responses, config.spillover):
            regression = Regression(
                self.trials,
                response,
                spillover,
                predictors,
                keep_punctuation=config.keep_punctuation,
            )
            regression.require_informative(list(new or predictors))
            if self.stimuli is not None:
                # The baseline alone refuses a factor's level that the fitted table lacks.
                regression.predicted(self.stimuli, name=None, values=None)

    def _possible_measures(self, task: Scoring, model: LanguageModel) -> list[str]:
        """Return the task's measures, without those that this model cannot give.

        A command's only model is asked for them all, so that scoring refuses what it lacks. That
        does not hold for a task that scores only the stimuli, whose model may be a stored one.
        """
        if model.quantity != "surprisal":
            cause = "is a masked model, which sees words that a reader has not reached"
            advice = "add its column with synlm surprisal, and give that as a --predictor"
            raise InputError(f"{task.model} {cause}; {advice}")
        measures = list(dict.fromkeys([*task.measures, *task.of_stimuli]))
        if len(self.models) == 1 and task.measures:
            return measures
        is_limited = isinstance(task.context, int)
        # With no other context the model would give nothing at all, and scoring refuses it.
        has_other_context = any(isinstance(each, str) for each in self.config.context_words)
        reads_part_of_sentence = "fragments" in model.abilities
        if is_limited and has_other_context and not reads_part_of_sentence:
            note(f"{task.model} reads only whole sentences, so it has no rows with less context")
            return []
        lacking = [name for name in measures if name not in ("surprisal", *model.abilities)]
        if lacking:
            note(f"{task.model} cannot give {some(lacking)}, so it has no such rows")
        return [name for name in measures if name not in lacking]


def _measures(predictors: list[Predictor]) -> tuple[str, ...]:
    return tuple(str(predictor.measure) for predictor in predictors)


def _stored_table(trials: Trials, name: str | Path) -> Table:
    """Return the user's stored rows as a table, so that they can be read with other settings."""
    table = frame_table(trials.rows)
    return replace(table, path=name, lines=0 * table.lines)  # with no line, messages name the row


def _model_name(name: str) -> str:
    """Return one name for a local model, with or without `./` and a last `/`."""
    return Path(name).as_posix() if Path(name).exists() else name


def _saved_class(path: Path) -> str:
    """Return the class that a model's folder names, or an empty string if it names none."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads((path / "config.json").read_bytes())["architectures"][0])
    return ""


def _version_of(model: str, folder: RunFolder, class_versions: dict[str, str]) -> str:
    """Return a digest of a local model's files, or the commit that a revision names.

    If the model's class comes from a plugin, the digest also covers its entry in `class_versions`,
    since other code gives other scores with the same weights.

    Raises:
        InputError: If there is no such model or revision. It is better to learn that now than
            after the other models have been scored.
    """
    path = Path(model)
    if revision_in(model):
        return f"{_CHECKPOINT_VERSION}-{locate(model).commit}"
    if not path.exists():
        # A name on the Hub. If the folder has its scores already, the Hub need not be asked.
        if folder.versions().get(model) != _CHECKPOINT_VERSION:
            locate(model)  # refuses a name that the Hub lacks
        return _CHECKPOINT_VERSION
    digest = hashlib.sha256(class_versions.get(_saved_class(path), "").encode())
    for file in [path] if path.is_file() else model_files(path):
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    version = _VERSION if path.is_file() else _CHECKPOINT_VERSION  # a single file is ARPA
    return f"{version}-{digest.hexdigest()[:12]}"
