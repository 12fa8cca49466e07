"""All that the word-order study knows of a model: fit on these corpora, score those."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import Any, Literal, NamedTuple

from hf_synlm.arrays import Floats
from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.folds import Corpus
from hf_synlm.scoring.measurement import Measurement
from hf_synlm.studies.config import WordOrderConfig
from hf_synlm.trees.forest import Forest

# One process a core; one a GPU, or else a core; one a GPU, or else one for the whole machine.
Placement = Literal["cores", "accelerators", "whole"]


class Saveable(NamedTuple):
    model: Any
    encoding: Encoding
    recipe: dict[str, Any]


class Fitted(ABC):
    """Models fitted to each of a job's corpora, after the share `stage` of their training.

    Answers are by row of the table; `rows` gives the model that each row belongs to.
    """

    stage: float
    rows: dict[str, str]

    @abstractmethod
    def measure(self) -> list[dict[str, Measurement]]:
        """Each corpus's test set."""

    @abstractmethod
    def sentence_nats(self, member: int, sentences: Forest) -> dict[str, Floats]:
        """The cost of each sentence, with its end, under the models of one corpus."""

    def saveable(self, member: int, model: str) -> Saveable:
        raise NotImplementedError("a family that sets `saves_models` must say what to save")


Stages = Generator[Fitted, None, None]


class Family(ABC):
    placement: Placement = "cores"
    saves_models = False
    shares_jobs = False  # whether its models are cheaper fitted together

    @abstractmethod
    def name(self, typed: str, config: WordOrderConfig) -> str | None:
        """The model that the user means, if it is of this family."""

    def settings(self, model: str, config: WordOrderConfig) -> dict[str, Any]:
        """What decides the model's results, beyond its corpus. Wrong settings are refused here."""
        return {}

    def group_size(self, model: str, config: WordOrderConfig) -> int:
        """How many languages of one fold a job should take."""
        return 1

    def most_at_once(self, model: str, config: WordOrderConfig, device: str) -> int:
        """How many of those the device has room for now."""
        return 1

    @abstractmethod
    def fit(self, models: Sequence[str], corpora: Sequence[Corpus], config: WordOrderConfig, device: str) -> Stages:
        """Each yielded value is used up before the next is asked for."""

    def trial_seconds(
        self, model: str, corpora: Sequence[Corpus], config: WordOrderConfig, device: str
    ) -> float | None:
        """A job's time, judged from a small part of it; None if the job is short enough to time whole."""
        return None


def training_share(corpus: Corpus, stage: float) -> Forest:
    """The learning curve of a model without updates runs over the size of its corpus."""
    return corpus.train.first(max(1, round(stage * len(corpus.train))))
