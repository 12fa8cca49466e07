"""The interface through which a study fits models.

A study gives a `Workload` to a `Learner`. For each stage of training, the learner yields a
`Fitted`, whose `Line`s hold the language models that the study then scores. A stage is the share of
the training that is done: a learning curve has several, and otherwise the only one is 1.

A sentence's guide is its most probable parses under the true grammar. A beam search never prunes
them, and a `-marginal` model sums over them. "The paper" is Kuribayashi et al. (2024).
"""

from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from hf_synlm.arrays import perplexity
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.folds import Corpus
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.io.errors import InputError
from hf_synlm.models.architecture import Fields
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.registry import Design
from hf_synlm.models.scores import Scores
from hf_synlm.trees.forest import Forest

if TYPE_CHECKING:
    from hf_synlm.data.pairs import MinimalPairs
    from hf_synlm.studies.comparison.settings import ComparisonSettings


@dataclass
class Workload:
    """One job of a study: some models that are fitted together, on some languages of one fold.

    Attributes:
        learners: The models. They have the same `workload_key`, so they can share a job.
        corpora: The languages. A model is fitted to each, and is called a member of the group.
        config: The study's settings.
        device: The device to work on.
        seeds: The random seed of each corpus.
        shared_seed: The seed of the draws that all members share, such as the order of batches.
        kept: A cache that lasts between the jobs of one process and one kind of learner.
        keeps_words: Whether the study stores each word's cost, and not only the totals.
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
    _pairs: dict[int, tuple["MinimalPairs", list[Forest]]] = field(default_factory=dict)

    def texts(self, member: int, sentences: Forest, parses: int | None = None) -> CorpusTexts:
        """Return sentences as texts to score. They are made once, and shared by all lines.

        Args:
            member: The number of the corpus that they come from.
            sentences: The sentences, with their gold trees.
            parses: The most parses of the true grammar that guide a sentence, or None for no guide.
        """
        key = (member, sentences, parses)
        if key not in self._texts:
            guide = self._parses(member, sentences, parses) if parses else None
            self._texts[key] = CorpusTexts(sentences, guide)
        return self._texts[key]

    def minimal_pairs(self, member: int, count: int) -> tuple["MinimalPairs", list[Forest]]:
        """Return the minimal pairs of a corpus. They are made once, and shared by all lines.

        Args:
            member: The number of the corpus.
            count: The most pairs of each kind.

        Returns:
            The pairs, and a list of their good sentences and their bad sentences. These two halves
            are scored separately, so that both sentences of a pair get the same few-shot prompt.
        """
        from hf_synlm.data.pairs import minimal_pairs

        if member not in self._pairs:
            pairs = minimal_pairs(self.corpora[member], count)
            # All the good sentences come first, and then all the bad ones.
            halves = np.split(np.arange(len(pairs.sentences)), 2)
            self._pairs[member] = pairs, [pairs.sentences.take(rows) for rows in halves]
        return self._pairs[member]

    def _parses(self, member: int, sentences: Forest, most: int) -> Any:
        from hf_synlm.trees.parses import Parses, grammar_parses

        grammar = self.corpora[member].grammar
        if grammar:
            return grammar_parses(grammar, sentences, most)
        # Without a grammar, a sentence's only parse is its gold tree, with the probability 1.
        count = len(sentences)
        return Parses(
            trees=sentences,
            offsets=np.arange(count + 1),
            log_probabilities=np.zeros(count),
            kept=np.ones(count),  # the share of each sentence's probability that its trees hold
        )


def per_word(scores: Scores, test: Forest) -> float:
    """Return the perplexity per word of `test`, from its `scores`, with the ends' cost included."""
    return perplexity(scores.total_nats, len(test.sentences.tokens))


@dataclass(frozen=True)
class Line:
    """One line of a study's table: a fitted model, and the way its test sets are scored.

    Attributes:
        name: The line's name in the table.
        model: The model, which has a member for each corpus of the workload.
        method: The options for scoring.
        perplexity: Computes the perplexity, in the unit that the paper uses for this model.
        sentences: If set, only this many of the first test sentences are scored, to save time.
        parses: The most parses of the true grammar that guide a sentence, or None for no guide.
        extras: Computes further figures for each member, from the test sets and their scores.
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
        """Score the test set of each corpus.

        Args:
            work: The workload that the model was fitted to.
            sentences: If set, at most this many of the first sentences are scored.

        Returns:
            The texts and the scores of each corpus. The scores' `summary` includes the extras.
        """
        tests = [
            work.texts(member, corpus.test.first(self.sentences).first(sentences), self.parses)
            for member, corpus in enumerate(work.corpora)
        ]
        found = self.model.score_members(tests, self.method)
        if self.extras:
            for scores, extras in zip(found, self.extras(tests, found), strict=True):
                scores.summary |= extras
        return list(zip(tests, found, strict=True))


class Checkpoint(NamedTuple):
    """A fitted model that is ready to be saved.

    Attributes:
        model: The Hugging Face model.
        encoding: The encoding, from which its tokenizer is made.
        recipe: How it was trained, for its model card.
        units: By the name of a result, such as `perplexity`, what it is counted per.
    """

    model: Any
    encoding: Encoding
    recipe: Fields
    units: dict[str, str]


class Fitted(NamedTuple):
    """The models of a workload at one stage of their training.

    Attributes:
        stage: The share of the training that is done, up to 1.
        lines: The lines to score.
        checkpoint: From a learner and the number of a corpus, this gives the model to save.
    """

    stage: float
    lines: Sequence[Line]
    checkpoint: Callable[["Learner", int], Checkpoint] | None = None


Stages = Generator[Fitted, None, None]


@dataclass(frozen=True)
class Learner:
    """A model that a study names, before it is fitted to any corpus.

    Each family has a subclass, which `Architecture.learner` names. A subclass must implement `fit`.
    The other methods have defaults that suit a small model on a CPU.

    Attributes:
        design: What the model's name means.
        settings: Everything else that decides its results, as run.json stores it. `curve` lists
            the stages, and `pairs` is how many minimal pairs of each kind are scored.
        placement: Where its jobs run: one on each of the `cores`, one on each of the
            `accelerators`, or one at a time on the `whole` machine.
        saves_models: Whether `fit` can give checkpoints.
        could_cheat: Whether to check that it does not beat the true grammar by much, as it would if
            it saw the words that it predicts. For n-grams the check would take most of the time.
    """

    design: Design
    settings: Fields = field(default_factory=dict)

    placement: ClassVar[Literal["cores", "accelerators", "whole"]] = "cores"
    saves_models: ClassVar[bool] = False
    could_cheat: ClassVar[bool] = True

    @property
    def name(self) -> str:
        """The model's name, with its suffixes."""
        return self.design.name

    @property
    def line_names(self) -> list[str]:
        """The names of the lines of the table that it writes."""
        return [self.name]

    @property
    def stages(self) -> list[float]:
        """The shares of training at which it is scored."""
        return list(self.settings["curve"])

    @property
    def needs_grammar(self) -> bool:
        """Whether it can be used only on corpora that a grammar generated."""
        return self.design.is_marginal

    def fit(self, work: Workload) -> Stages:
        """Fit the models of a workload.

        Args:
            work: The workload. This learner is the first of `work.learners`.

        Yields:
            The models at each stage. The study scores one stage before it asks for the next, so
            training may go on in the same weights.
        """
        raise NotImplementedError

    def settings_read(self) -> set[str]:
        """Return the names of the study's settings that matter to this model, beyond its corpus."""
        saving = ["save_models"] if self.saves_models else []
        return {"pairs", "curve", *saving, *self._marginal_settings}

    @property
    def _marginal_settings(self) -> list[str]:
        """The settings of a `-marginal` model, which sums over the true grammar's parses."""
        return ["parses"] if self.design.is_marginal else []

    def default_settings(self, config: "ComparisonSettings") -> Fields:
        """Return its default `settings`, in a study whose settings are `config`."""
        return {"pairs": 0, "curve": [1.0]} | config.defaults(*self._marginal_settings)

    def given_settings(self, config: "ComparisonSettings") -> Fields:
        """Return those of its `settings` that the user gave in the study's `config`."""
        given = config.given("pairs", "curve", *self._marginal_settings)
        if "curve" in given:
            # A learning curve always ends with the fully trained model.
            return given | {"curve": sorted({*(config.curve or ()), 1.0})}
        return given

    def check(self) -> None:
        """Refuse wrong settings before any work is done."""

    def require_no_fields(self, cause: str = "has no config fields") -> None:
        """Refuse config fields that the user gave. The message has the model's name and `cause`."""
        stem = self.design.stem  # the model's name without its suffixes
        # The name alone implies some fields. Any others were given by the user.
        implied = self.design.architecture.preset(stem)  # (usual spelling, fields), or None
        if implied != (stem, self.design.fields):
            raise InputError(f"{stem} {cause}; take it out of the setting architectures")

    def workload_key(self) -> Hashable:
        """Return a key such that learners with equal keys can be fitted in one workload."""
        return self.name

    def device(self, config: "ComparisonSettings") -> str:
        """Return the name of the device that it asks for under the study's `config`."""
        return "cpu"

    def group_size(self, config: "ComparisonSettings") -> int:
        """Return how many languages of one fold a job should take, under the study's `config`."""
        return 1

    def most_at_once(self, config: "ComparisonSettings", device: str) -> int:
        """Return how many languages the `device` has room for now, under the study's `config`."""
        return 1

    def trial_seconds(self, work: Workload) -> float | None:
        """Estimate the seconds that `work` will take, by running a small part of it.

        None means that the work is short enough to be timed as a whole.
        """
        return None


def learner_of(design: Design, settings: Fields | None = None) -> Learner:
    """Return the learner that fits the model of a `design` in a study, with these `settings`."""
    if design.architecture.learner is None:
        raise InputError(f"{design.name} is a model of the memory study, and cannot be used here")
    return resolve_name(design.architecture.learner)(design, settings or {})


def training_share(train: Forest, stage: float) -> Forest:
    """Return the first sentences of `train`, which make up the share `stage` of it."""
    return train.first(max(1, round(stage * len(train))))
