"""The reading-time study: score each model on the table's words. The regressions are fitted from the stored scores."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import hf_synlm
from hf_synlm.arrays import Floats
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note
from hf_synlm.io.overwriting import model_files
from hf_synlm.models.language_model import LanguageModel
from hf_synlm.models.loading import load_model
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.studies.reading.regression import Regression
from hf_synlm.studies.reading.results import Predictor, ReadingRun, stored_predictors
from hf_synlm.studies.reading.settings import SENTENCE_CONTEXT, ReadingSettings
from hf_synlm.studies.reading.table import read_words
from hf_synlm.studies.reading.words import FILE_NAME, Words
from hf_synlm.studies.study import Job, Outcome, Results, Study

_VERSION = "1"


class Scoring(NamedTuple):
    """One pass of a model over the words."""

    model: str
    context: int | str
    measures: tuple[str, ...]


class ReadingStudy(Study[ReadingSettings]):
    """A result is keyed by model, context and measure, and has a value for each word.

    A ready predictor's key is its column's name alone, and its values are in the stored table. What a model cannot
    give is stored without values, so that the model is not loaded for it again.
    """

    name = "reading"
    schema = ReadingSettings

    def __init__(self, config: ReadingSettings, folder: RunFolder) -> None:
        super().__init__(config, folder)
        self.models = [_model_name(model) for model in config.model or ()]
        if not (self.models or config.predictor or folder.has_results):
            raise InputError("give a --model to score, or a --predictor column")
        if config.table is None and not folder.has_results:
            raise InputError(
                "give the table of words and their times first, as in synlm reading times.csv --response rt"
            )
        if not folder.description and (folder.path / FILE_NAME).exists():
            raise error_at(
                folder.path, None, f"holds {FILE_NAME} but no run.json; choose another --out"
            )
        self.ignores(["seed"], "nothing is drawn at random")
        if not self.models:
            self.ignores(
                ["measures", "context_words", "batch_size", "device"], "it is for a --model"
            )
        columns = [key[0] for key in folder.results if len(key) == 1]
        source = Words.stored_in(folder.path).rows if config.table is None else config.table
        with self.reading("table"):
            self.words = read_words(source, config, columns, is_scored=bool(self.models))
        self.fixed_settings = {"words_digest": self.words.digest()} | self.fixed_settings
        self.model_settings = {name: {} for name in [*self.words.predictors, *self.models]}
        self.files = {FILE_NAME: self.words.file()}
        self._versions = {model: _VERSION + _files_digest(Path(model)) for model in self.models}
        self._forget_notes_on_changed_models(folder)
        scored = {key[0] for key in folder.results if len(key) > 1}
        if both := self.words.predictors.keys() & {*self.models, *scored}:
            raise InputError(f"{both.pop()} names both a column and a model; rename the column")
        self._known = dict(self.words.predictors)
        # With other words the runner refuses the folder.
        if (
            folder.has_results
            and folder.description["settings"]["words_digest"] == self.words.digest()
        ):
            for predictor, values in stored_predictors(folder, self.words).items():
                if predictor.source not in self.models:
                    self._known[predictor.name] = values
        self._check({})

    def _forget_notes_on_changed_models(self, folder: RunFolder) -> None:
        """What was said of a model, such as its unknown words, may be untrue once it has been trained again."""
        stored = folder.description.get("code_versions", {})
        if changed := [
            model
            for model, version in self._versions.items()
            if stored.get(model, version) != version
        ]:
            said = folder.description["notes"].get("jobs", [])
            self.notes["jobs"] = [
                text for text in said if not any(f" {model} " in f" {text}" for model in changed)
            ]

    def _check(self, new: dict[str, Floats]) -> None:
        """Refuse what cannot be fitted before it is stored, or it would spoil the folder's other results."""
        predictors = self._known | new
        for response, spillover in product(self.words.responses, self.config.spillover):
            Regression(self.words, response, spillover, predictors).require_informative(
                list(new or predictors)
            )

    def version(self, model: str) -> str:
        return self._versions.get(model, _VERSION)

    def jobs(self, folder: RunFolder, is_done: Callable[[Key], bool]) -> Iterator[Job]:
        """One process does all, since a model uses every core and may fill the memory."""
        if ready := tuple((name,) for name in self.words.predictors if not is_done((name,))):
            yield Job(ready, None, "columns", placement="whole")
        for model, context in product(self.models, self.config.context_words):
            measures = dict.fromkeys(["surprisal", *(self.config.measures or ())])
            if missing := tuple(
                measure for measure in measures if not is_done((model, context, measure))
            ):
                keys = tuple((model, context, measure) for measure in missing)
                yield Job(
                    keys,
                    Scoring(model, context, missing),
                    f"{model} (context {context})",
                    placement="whole",
                )

    def work(self, job: Job, device: str) -> Outcome:
        if job.task is None:
            return Outcome({key: {} for key in job.keys})
        scores = self._scores(job.task)
        if scores:
            self._check(
                {Predictor(*key).name: scores[key[2]] for key in job.keys if key[2] in scores}
            )
        return Outcome(
            {
                key: {"values": scores[key[2]].tolist()} if key[2] in scores else {}
                for key in job.keys
            }
        )

    def _measures_to_score(self, task: Scoring, model: LanguageModel) -> list[str]:
        """Among several models, each gives what it can. If that would be nothing at all, `surprisal` refuses it."""
        if len(self.models) == 1:
            return list(task.measures)
        has_other_context = not all(
            isinstance(context, int) for context in self.config.context_words
        )
        if (
            isinstance(task.context, int)
            and "fragments" not in model.abilities
            and has_other_context
        ):
            note(
                f"{task.model} reads only whole sentences, so it has no rows with a limited context"
            )
            return []
        lacking = [
            measure for measure in task.measures if measure not in ("surprisal", *model.abilities)
        ]
        if lacking:
            note(f"{task.model} cannot give {some(lacking)}, so it has no such rows")
        return [measure for measure in task.measures if measure not in lacking]

    def _scores(self, task: Scoring) -> dict[str, Floats]:
        words, config = self.words, self.config
        model = load_model(task.model, device=config.device, dtype=config.dtype)
        if model.quantity != "surprisal":
            advice = "add its column with synlm surprisal, and give that as a --predictor"
            raise InputError(
                f"{task.model} is a masked model, which sees words that a reader has not reached; {advice}"
            )
        if not (measures := self._measures_to_score(task, model)):
            return {}
        frame = pd.DataFrame({"word": words.forms, "text": words.texts, "part": words.sentences})
        sees_text = "context" in model.abilities and task.context != SENTENCE_CONTEXT
        if words.sentences[-1] > words.texts[-1] and not sees_text and not config.sentence:
            note(
                f"{task.model} read each sentence alone. They were cut at . ? and !; --sentence names a column for that"
            )
        scored = hf_synlm.surprisal(
            frame,
            model,
            column="word",
            group="part",
            story="text" if sees_text else None,
            by="region",
            context_words=task.context if isinstance(task.context, int) else None,
            measures=[measure for measure in measures if measure != "surprisal"],
            **config.scoring(),
        )
        return {measure: scored[measure].to_numpy(float, na_value=np.nan) for measure in measures}

    @classmethod
    def results(cls, folder: RunFolder) -> Results:
        from hf_synlm.studies.reading.page import reading_page

        run = ReadingRun(folder)
        return Results(run.frames, lambda: reading_page(run))


def _model_name(name: str) -> str:
    """A local model has one name, with or without `./` and a last `/`."""
    return Path(name).as_posix() if Path(name).exists() else name


def _files_digest(model: Path) -> str:
    """A model that is trained again into the same folder is scored again. A model on the Hub has no files here."""
    digest = hashlib.sha256()
    for path in (paths := [model] if model.is_file() else model_files(model)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return "-" + digest.hexdigest()[:12] if paths else ""
