"""All that a study knows of a way of learning: fit these rows to these corpora, and score them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hf_synlm.arrays import Floats
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.folds import Corpus
from hf_synlm.evaluation.measurement import Measurement
from hf_synlm.models.architecture import Fields
from hf_synlm.models.registry import JOINT, Design
from hf_synlm.studies.comparison.settings import ComparisonSettings
from hf_synlm.studies.study import Placement
from hf_synlm.trees.forest import Forest


@dataclass(frozen=True)
class Row:
    """A model that the user named, with all the settings that decide its results, as run.json keeps them."""

    design: Design
    settings: Fields

    @property
    def name(self) -> str:
        return self.design.name

    @property
    def lines(self) -> list[str]:
        """The lines of the table that it writes."""
        return [self.name, *[self.design.trained_as + JOINT] * self.design.architecture.searches]

    @property
    def stages(self) -> list[float]:
        """The shares of training at which it is scored."""
        return list(self.settings["curve"])


@dataclass
class Workload:
    """Rows that share one fitting, and languages of one fold.

    `seeds` has one for each corpus, and `shared_seed` serves what a group must draw together. `kept` lasts from one
    job to the next of the same process and way of learning.
    """

    rows: Sequence[Row]
    corpora: Sequence[Corpus]
    config: ComparisonSettings
    device: str
    seeds: Sequence[int]
    shared_seed: int
    kept: dict[Hashable, Any]
    keeps_words: bool
    _parses: dict[Hashable, Any] = field(default_factory=dict)

    def parses(self, member: int, sentences: Forest, row: Row) -> Any:
        """The true grammar's, found once for all rows and stages."""
        from hf_synlm.trees.parses import grammar_parses

        key = member, sentences, row.settings["parses"]
        if key not in self._parses and (grammar := self.corpora[member].grammar):
            self._parses[key] = grammar_parses(grammar, sentences, row.settings["parses"])
        return self._parses.get(key)


class Saveable(NamedTuple):
    model: Any
    encoding: Encoding
    recipe: Fields


class Fitted(NamedTuple):
    """Models after the share `stage` of their training. Answers are by line of the table.

    `measure` scores each corpus's test set. `sentence_nats` gives the cost of minimal pairs' sentences, the good
    and then the bad, with their ends, under the models of one corpus.
    """

    stage: float
    measure: Callable[[], list[dict[str, Measurement]]]
    sentence_nats: Callable[[int, Forest], dict[str, Floats]]
    saveable: Callable[[int, Row], Saveable] | None = None


Stages = Generator[Fitted, None, None]


class Learner(ABC):
    placement: Placement = "cores"
    saves_models = False
    # Whether its results are checked against the oracle's, which takes far longer than an n-gram does.
    could_cheat = True

    def reads(self, design: Design) -> set[str]:
        """The study's settings that matter to this model, beyond those of its corpus."""
        return {"pairs", "curve", *["save_models"] * self.saves_models, *["parses"] * design.is_marginal}

    def defaults(self, design: Design, config: ComparisonSettings) -> Fields:
        """What decides the model's results, with the values that hold when nothing is said."""
        return {"pairs": 0, "curve": [1.0]} | ({"parses": ComparisonSettings().parses} if design.is_marginal else {})

    def given(self, design: Design, config: ComparisonSettings) -> Fields:
        """Those of them that the user set."""
        given = config.given("pairs", "curve", *["parses"] * design.is_marginal)
        return given | ({"curve": sorted({*(config.curve or ()), 1.0})} if "curve" in given else {})

    def check(self, row: Row) -> None:  # noqa: B027
        """Refuse wrong settings before any work is done."""

    def fitting(self, row: Row) -> Hashable:
        """Rows that agree in this are fitted together."""
        return row.name

    def device(self, row: Row, config: ComparisonSettings) -> str:
        return "cpu"

    def group_size(self, row: Row, config: ComparisonSettings) -> int:
        """How many languages of one fold a job should take."""
        return 1

    def most_at_once(self, row: Row, config: ComparisonSettings, device: str) -> int:
        """How many of those the device has room for now."""
        return 1

    @abstractmethod
    def fit(self, work: Workload) -> Stages:
        """Each yielded value is used up before the next is asked for."""

    def trial_seconds(self, work: Workload) -> float | None:
        """The workload's time, judged from a small part of it; None if it is short enough to time whole."""
        return None


def training_share(corpus: Corpus, stage: float) -> Forest:
    """The learning curve of a model without updates runs over the size of its corpus."""
    return corpus.train.first(max(1, round(stage * len(corpus.train))))
