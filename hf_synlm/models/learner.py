"""All that a study knows of a model: its settings, and how to fit it to corpora, which gives `LanguageModel`s."""

from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from hf_synlm.arrays import perplexity
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.folds import Corpus
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.models.architecture import Fields
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.registry import Design
from hf_synlm.models.scores import Scores
from hf_synlm.trees.forest import Forest

if TYPE_CHECKING:
    from hf_synlm.studies.comparison.settings import ComparisonSettings


@dataclass
class Workload:
    """Models that share one fitting, and languages of one fold.

    `seeds` has one for each corpus, and `shared_seed` serves what a group must draw together. `kept` lasts from one
    job to the next of the same process and kind of learner.
    """

    learners: Sequence["Learner"]
    corpora: Sequence[Corpus]
    config: "ComparisonSettings"
    device: str
    seeds: Sequence[int]
    shared_seed: int
    kept: dict[Hashable, Any]
    keeps_words: bool
    _texts: dict[Hashable, CorpusTexts] = field(default_factory=dict)
    _pairs: dict[int, tuple[Any, list[Forest]]] = field(default_factory=dict)

    def texts(self, member: int, sentences: Forest, parses: int | None = None) -> CorpusTexts:
        """Sentences of one corpus, guided by so many of the true grammar's parses. They are made once for all lines."""
        if (key := (member, sentences, parses)) not in self._texts:
            self._texts[key] = CorpusTexts(
                sentences, parses and self._parses(member, sentences, parses)
            )
        return self._texts[key]

    def minimal_pairs(self, member: int, count: int) -> tuple[Any, list[Forest]]:
        """One corpus's pairs, and their good and their bad sentences. They are made once for all lines.

        The two halves are scored apart, so that both of a pair get the same few-shot prompt.
        """
        from hf_synlm.data.pairs import minimal_pairs

        if member not in self._pairs:
            pairs = minimal_pairs(self.corpora[member], count)
            halves = [
                pairs.sentences.take(rows) for rows in np.split(np.arange(len(pairs.sentences)), 2)
            ]
            self._pairs[member] = pairs, halves
        return self._pairs[member]

    def _parses(self, member: int, sentences: Forest, most: int) -> Any:
        from hf_synlm.trees.parses import Parses, grammar_parses

        if grammar := self.corpora[member].grammar:
            return grammar_parses(grammar, sentences, most)
        count = len(sentences)
        return Parses(
            sentences, np.arange(count + 1), np.zeros(count), np.ones(count)
        )  # the gold trees alone


def per_word(scores: Scores, test: Forest) -> float:
    """Perplexity a word, with the cost of the ends included."""
    return perplexity(scores.total_nats, len(test.sentences.tokens))


@dataclass(frozen=True)
class Line:
    """One line of a study's table: a fitted model, with a member for each corpus, and how its test sets are scored.

    Attributes:
        perplexity: In the paper's unit for this model.
        sentences: A costly model scores only so many of the test set's first sentences.
        parses: The most parses of the true grammar that guide a sentence, or None for no guide.
        extras: Gives other figures of each member, from the test sets and their scores.
    """

    name: str
    model: LanguageModel
    method: Method = field(default_factory=Method)
    perplexity: Callable[[Scores, Forest], float] = per_word
    sentences: int | None = None
    parses: int | None = None
    extras: Callable[[Sequence[CorpusTexts], Sequence[Scores]], list[dict[str, Any]]] | None = None

    def test_scores(
        self, work: Workload, sentences: int | None = None
    ) -> list[tuple[CorpusTexts, Scores]]:
        """Each corpus's test set, or its first `sentences`, with its scores. Their summaries have the extras."""
        tests = [
            work.texts(member, corpus.test.first(self.sentences).first(sentences), self.parses)
            for member, corpus in enumerate(work.corpora)
        ]
        found = self.model.score_members(tests, self.method)
        for scores, extras in zip(
            found, self.extras(tests, found) if self.extras else (), strict=False
        ):
            scores.summary |= extras
        return list(zip(tests, found, strict=True))


class Checkpoint(NamedTuple):
    """A Hugging Face model to save. `units` says what each of its results is per."""

    model: Any
    encoding: Encoding
    recipe: Fields
    units: dict[str, str]


class Fitted(NamedTuple):
    """Models after the share `stage` of their training. `checkpoint` gives a learner's model of one corpus."""

    stage: float
    lines: Sequence[Line]
    checkpoint: Callable[["Learner", int], Checkpoint] | None = None


Stages = Generator[Fitted, None, None]


@dataclass(frozen=True)
class Learner:
    """A model that a study names. `settings` are all that decides its results, as run.json keeps them.

    Each family has a subclass, which `Architecture.learner` gives. It needs only `fit`.
    """

    design: Design
    settings: Fields = field(default_factory=dict)

    # Where its jobs run: one on each core, one on each GPU, or one at a time on the whole machine.
    placement: ClassVar[Literal["cores", "accelerators", "whole"]] = "cores"
    saves_models: ClassVar[bool] = False
    # Whether its results are checked against the oracle's, which takes far longer than an n-gram does.
    could_cheat: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return self.design.name

    @property
    def lines(self) -> list[str]:
        """The names of the lines of the table that it writes."""
        return [self.name]

    @property
    def stages(self) -> list[float]:
        """The shares of training at which it is scored."""
        return list(self.settings["curve"])

    @property
    def needs_grammar(self) -> bool:
        return self.design.is_marginal

    def fit(self, work: Workload) -> Stages:
        """Fit `work.learners`, of which this is the first. Each stage is scored before the next is asked for."""
        raise NotImplementedError

    def reads(self) -> set[str]:
        """The study's settings that matter to this model, beyond those of its corpus."""
        saving = ["save_models"] if self.saves_models else []
        return {"pairs", "curve", *saving, *self._marginal_settings}

    @property
    def _marginal_settings(self) -> list[str]:
        return ["parses"] if self.design.is_marginal else []

    def defaults(self, config: "ComparisonSettings") -> Fields:
        """Its `settings` where the user says nothing."""
        return {"pairs": 0, "curve": [1.0]} | config.defaults(*self._marginal_settings)

    def given(self, config: "ComparisonSettings") -> Fields:
        """Those of its `settings` that the user gave."""
        given = config.given("pairs", "curve", *self._marginal_settings)
        return given | ({"curve": sorted({*(config.curve or ()), 1.0})} if "curve" in given else {})

    def check(self) -> None:
        """Refuse wrong settings before any work is done."""

    def fitting(self) -> Hashable:
        """Learners that agree in this are fitted together."""
        return self.name

    def device(self, config: "ComparisonSettings") -> str:
        return "cpu"

    def group_size(self, config: "ComparisonSettings") -> int:
        """How many languages of one fold a job should take."""
        return 1

    def most_at_once(self, config: "ComparisonSettings", device: str) -> int:
        """How many of those the device has room for now."""
        return 1

    def trial_seconds(self, work: Workload) -> float | None:
        """The workload's time, judged from a small part of it. None if it is short enough to time whole."""
        return None


def training_share(train: Forest, stage: float) -> Forest:
    """The training set at one stage of a curve over the amount of data."""
    return train.first(max(1, round(stage * len(train))))
