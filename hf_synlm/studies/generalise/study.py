"""The study that trains each model without a construction, and as a control that keeps it.

A construction is the sentences whose trees match the patterns of `--withhold`. The control loses as
many training sentences, but chosen at random.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import numpy as np

from hf_synlm.data.folds import Corpus
from hf_synlm.data.perturbations import ORIGINAL
from hf_synlm.data.sources.base import TreeSource
from hf_synlm.data.sources.loading import open_source
from hf_synlm.data.withholding import TRAININGS, WITHOUT, Construction, Training, WithheldFold
from hf_synlm.io.errors import InputError, listed
from hf_synlm.models.oracle.architecture import ORACLE
from hf_synlm.models.registry import JOINT
from hf_synlm.studies.comparison.measuring import Scored, pair_results
from hf_synlm.studies.comparison.study import ComparisonStudy, Language
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.studies.generalise import withheld
from hf_synlm.studies.generalise.settings import FILE_OPTIONS, GeneraliseSettings
from hf_synlm.studies.generalise.suites import UserSuites
from hf_synlm.studies.study import Job, Results, counted

_WORD_NGRAM = re.compile(r"\d+gram", re.IGNORECASE)
_ORDERS_WITH_EXAMPLES = 3


class GeneraliseStudy(ComparisonStudy[GeneraliseSettings]):
    """The study of generalisation. Each of its languages is a word order and one of two trainings.

    So a `Language`, such as ("LLLLLL", "control"), names the training where the word-order study
    names the value of Comp. An order has only one value of Comp here.

    Args:
        config: The command's settings.
        folder: The run folder.
    """

    name = "generalise"
    schema = GeneraliseSettings

    def __init__(self, config: GeneraliseSettings, folder: RunFolder) -> None:
        if not config.withhold:
            raise InputError("name the construction with --withhold, as in --withhold 'NP < PP'")
        self._construction = Construction.of(config.withhold)
        super().__init__(_with_references(config, folder), folder)
        with self.reading("source"):  # keeps the notes on the input for the report
            self._source = source = self._open_source()
        with self.reading("suites"):
            self._suites = UserSuites(config.suite)
        self.use_folds_of(source)
        if source.grammar is None:
            self.leave_out_models_that_need_a_grammar("these sentences come from none")
            if any(settings["pairs"] for settings in self.model_settings.values()):
                cause = "--pairs needs a true grammar, and these sentences come from none"
                raise InputError(f"{cause}; give your own pairs with --suite")

        typed = config.orders or [source.default_order]
        # This maps each order's exact name to its value of the switch Comp.
        self._comps = dict(source.language(order, config.comp) for order in typed)
        self.cohorts = [  # the languages that can train together as one group
            [(order, training) for order, _ in group]
            for group in self._same_length_groups()
            for training in TRAININGS
        ]
        self.corpus_version = source.version
        self.fixed_settings |= {
            "source_digest": source.pattern_digest,  # of the trees as the patterns see them
            "withhold": sorted(self._construction.patterns),
        }
        if source.grammar is None:
            self.fixed_settings["sentences"] = source.description["sentences"]
        folder.require_same(self.schema, self.fixed_settings)  # before the slow search of the trees
        self.description |= {
            "source": source.description,
            "test_over_train": source.test_over_train,  # widens intervals if folds share text
            "suites": folder.description.get("suites", {}) | self._suites.digests,
        }
        self._check_folds(folder)

    def _open_source(self) -> TreeSource:
        """Open the grammar, treebank or text, as a source that can be divided into folds."""
        config = self.config
        named = [name for name, value in config.given(*config.SOURCES).items() if value]
        if len(named) > 1:
            raise InputError(f"give only one of {listed([f'--{name}' for name in named])}")
        if not config.treebank:
            self.ignores(["relations"], "it is for a treebank")
        if not (config.treebank or config.text):
            self.ignores(FILE_OPTIONS, "it is for a treebank or a text")
            is_named = "grammar" in config.model_fields_set  # if not, the default is opened
            return open_source("folds", grammar=config.grammar if is_named else None)
        options = config.model_dump(include={"relations", *FILE_OPTIONS})
        options |= config.given("sentences")
        if config.treebank:
            return open_source("folds", treebank=config.treebank, **options)
        text = open_source("text", text=config.text, **options)
        return text.perturbed([ORIGINAL], config.seed)  # ORIGINAL leaves the words as they are

    def _same_length_groups(self) -> list[list[tuple[str, str]]]:
        """Group the pairs of an order and its Comp whose sentences are equally long."""
        languages = list(self._comps.items())
        orders = self._source.orders
        return orders.same_length_groups(languages) if orders.differ_in_length else [languages]

    def _check_folds(self, folder: RunFolder) -> None:
        """Refuse a construction that some fold cannot test, and describe what each fold loses."""
        known = folder.description if folder.has_results else {}
        amounts, examples = dict(known.get("withheld", {})), dict(known.get("examples", {}))
        scored_sentences = self._fewest_scored_sentences()
        for index in self.folds:
            is_checked = all(
                (model, index, order, WITHOUT) in folder.results
                for model in self.models
                for order in self._comps
            )
            if is_checked:
                continue
            fold = self._withheld_fold(index, WITHOUT)
            with self.reading(f"fold {index}"):
                for order, comp in self._comps.items():
                    fold.check(order, comp, scored_sentences)
                    if order not in examples and len(examples) < _ORDERS_WITH_EXAMPLES:
                        examples[order] = withheld.examples(fold, order, comp)
            amounts[str(index)] = withheld.amounts(fold)
        orders = list(dict.fromkeys([*known.get("orders", ()), *self._comps]))
        self.description |= {"withheld": amounts, "examples": examples, "orders": orders}

    def _fewest_scored_sentences(self) -> int | None:
        """Return the lowest limit that a model has on its test sentences, or None if none has."""
        # The first limit is that of a parser that searches, and the second of a pretrained model.
        limits = [
            settings.get("search_sentences") or settings.get("sentences")
            for settings in self.model_settings.values()
        ]
        return min(filter(None, limits), default=None)

    def plan(self) -> str:
        models, orders = counted(len(self.models), "model"), counted(len(self._comps), "order")
        oracle = " The oracle counts as one, but is only scored." if ORACLE in self.models else ""
        return (
            f"This run trains {models} on {orders}, {self.replicates()}. Each is trained twice: "
            f"without the construction, and as a control.{oracle}"
        )

    def source(self, fold: int, language: Language) -> TreeSource:
        return self._source

    def corpus(self, fold: int, language: Language) -> Corpus:
        order, training = language
        withheld_fold = self._withheld_fold(fold, cast(Training, training))
        return Corpus(withheld_fold, order, self._comps[order])

    def _withheld_fold(self, index: int, training: Training) -> WithheldFold:
        """Return a fold as one `training` sees it. The latest is kept for each training."""
        whole = self.fold(index, self._source)
        fold = self._cache.get(training)  # the base class's cache, which workers are not sent
        if fold is None or fold.whole is not whole:
            fold = self._cache[training] = WithheldFold(whole, self._construction, training)
        return fold

    def seed_name(self, language: Language) -> str:
        order, _ = language  # both trainings start from the same weights
        return super().seed_name((order, self._comps[order]))

    def jobs(self, folder: RunFolder, is_done: Callable[[Key], bool]) -> Iterator[Job]:
        matched_folds = set()
        for job in super().jobs(folder, is_done):
            if job.task.fold not in matched_folds:
                # The construction keeps its matches, and workers get them with the study.
                self._construction.matches_in(self.fold(job.task.fold, self._source))
                matched_folds.add(job.task.fold)
            yield job

    def is_complete(self, result: list[dict[str, Any]]) -> bool:
        """Return whether a stored result has all the suites. If not, its model trains again."""
        return self._suites.are_in(result)

    def measure(self, scored: Scored) -> dict[str, Any]:
        """Return the costs of the withheld and the other sentences, and all the accuracies."""
        if scored.line.name.endswith(JOINT):  # such costs include the tree, not only the words
            return {}
        corpus = scored.corpus
        assert isinstance(corpus.fold, WithheldFold)
        bits = scored.scores.sentence_nats / math.log(2)
        lengths = scored.test.trees.sentences.lengths
        tests = {}  # `withheld` has the test sentences with the construction, and `other` the rest
        for test, is_tested in corpus.fold.tested(corpus.order, corpus.comp).items():
            rows = np.flatnonzero(is_tested[: len(bits)])  # a costly model scores only the first
            words = int(lengths[rows].sum())
            bits_per_word = float(bits[rows].sum()) / words
            tests[test] = {"sentences": len(rows), "words": words, "bits_per_word": bits_per_word}
        # Every fold and training would repeat the suites' notes, so only the first gives them.
        is_first = (corpus.fold.index, corpus.fold.training) == (self.folds[0], WITHOUT)
        return {"tests": tests} | pair_results(scored) | self._suites.results(scored, is_first)

    @classmethod
    def results(cls, folder: RunFolder) -> Results:
        from hf_synlm.studies.generalise.page import generalise_page
        from hf_synlm.studies.generalise.results import GeneraliseRun

        run = GeneraliseRun(folder)
        return Results(lambda: run.frames, partial(generalise_page, run))


def _with_references(config: GeneraliseSettings, folder: RunFolder) -> GeneraliseSettings:
    """Add the models for comparison: an n-gram, and the oracle if there is a grammar."""
    stored = folder.stored_settings()
    named = [model.lower() for model in config.models]
    references = []
    if not any(map(_WORD_NGRAM.fullmatch, named)):
        references.append(next(filter(_WORD_NGRAM.fullmatch, stored), "3gram"))
    if not (config.treebank or config.text or ORACLE in named):
        references.append(ORACLE)

    # These are the number of minimal pairs, and the shares of training at which a model is scored.
    # A stored curve always ends with 1.0, the end of training.
    asked = config.given("pairs")
    if "curve" in config.model_fields_set:
        asked["curve"] = sorted({*(config.curve or ()), 1.0})

    def clashes(name: str) -> bool:
        """Say whether the folder has this model with other pairs or another curve than asked."""
        return name in stored and any(stored[name].get(key) != asked[key] for key in asked)

    # A model that clashes would make the whole command be refused, though the user never named it.
    added = [name for name in references if not clashes(name)]
    return config.model_copy(update={"models": [*config.models, *added]}) if added else config
