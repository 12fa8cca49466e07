"""The one list of architectures, and the one parser of model names."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from hf_synlm.io.errors import InputError
from hf_synlm.models.architecture import Architecture, Fields, Neural
from hf_synlm.models.configs import without_dropout
from hf_synlm.registration import MODELS
from hf_synlm.trees.actions import Strategy

if TYPE_CHECKING:
    from hf_synlm.models.learner import Learner

JOINT, MARGINAL = "-joint", "-marginal"
# A run folder keeps the measures of its corpora under this name, as if they were a model's results.
CORPUS_MEASURES = "measures"


@cache
def built_in() -> tuple[Architecture, ...]:
    """A family is registered by its line in `registration.MODELS`, or here if it has no Hugging Face class."""
    folders = [f"hf_synlm.models.{name}" for name in ("oracle", "pretrained", "transformer")]
    folders += [home.rpartition(".")[0] for home in MODELS.values()]
    homes = [f"{folder}.architecture" for folder in dict.fromkeys(folders)]
    return tuple(
        architecture for home in homes for architecture in import_module(home).ARCHITECTURES
    )


def architecture_of(model_type: str) -> Architecture:
    return next(
        (known for known in built_in() if model_type and known.model_type == model_type), Neural()
    )


@dataclass(frozen=True)
class Design:
    """What a model's name means. `stem` is the name without suffixes, and `fields` are those of its config."""

    stem: str
    architecture: Architecture
    fields: Fields
    actions: str | None = None
    is_marginal: bool = False

    @property
    def trained_as(self) -> str:
        """Names that agree in this can share one training."""
        return f"{self.stem}-{self.actions}" if self.actions else self.stem

    @property
    def name(self) -> str:
        return self.trained_as + MARGINAL * self.is_marginal

    @property
    def strategy(self) -> Strategy:
        return self.architecture.strategy(self.actions)

    def learner(self, settings: Fields | None = None) -> "Learner":
        """What fits this model in a study."""
        if self.architecture.learner is None:
            raise InputError(f"{self.name} is a model of the memory study, and cannot be used here")
        return resolve_name(self.architecture.learner)(self, settings or {})


@dataclass(frozen=True)
class Registry:
    """The models that a name can stand for.

    Attributes:
        added: Users' architectures, which come before the built-in ones.
        configured: By stem, config fields that change a model or define a new one.
        papers_dropout: Whether built-in models have the paper's dropout. If not, their fields
            leave it to the converging recipe.
    """

    added: tuple[Architecture, ...] = ()
    configured: Mapping[str, Fields] = field(default_factory=dict)
    papers_dropout: bool = True

    def design(self, typed: str) -> Design:
        if found := self.find(typed):
            return found
        families = (*self.added, *built_in())
        stems = [
            stem for family in families if isinstance(family, Neural) for stem in family.presets
        ]
        raise InputError(
            f"unknown model {typed!r}: choose from 3gram (any order), {', '.join(stems)}, with -td, -lc or -bu for "
            "actions and then perhaps -marginal; fewshot:HUB_ID; oracle; or one that the config or a plugin adds"
        )

    def find(self, typed: str) -> Design | None:
        """STEM, STEM-ACTIONS, and that with -joint or -marginal. A name that is a stem as a whole wins."""
        view = next((suffix for suffix in (JOINT, MARGINAL) if typed.lower().endswith(suffix)), "")
        name = typed[: len(typed) - len(view)]
        stem, _, actions = name.rpartition("-")
        if design := self.stem(typed):
            return _checked(design, "")
        if (design := self.stem(stem)) and actions.lower() in (
            *Architecture.actions,
            *design.architecture.actions,
        ):
            return _checked(replace(design, actions=actions.lower()), view)
        return _checked(design, view) if (design := self.stem(name)) else None

    def stem(self, name: str) -> Design | None:
        """A name without suffixes, whose actions are still to be chosen."""
        given = self.configured.get(name.lower(), {})
        for architecture in (*self.added, *built_in()):
            preset = architecture.preset(name)
            if preset:
                spelling, fields = preset
                if not self.papers_dropout and architecture not in self.added:
                    fields = without_dropout(fields)
                if "model_type" not in given:
                    return Design(spelling, architecture, fields | given)
                if given["model_type"] == architecture.model_type:
                    return Design(spelling, architecture, dict(given))
        if name.lower() not in self.configured:
            return None
        if name.lower() == CORPUS_MEASURES:
            raise InputError(
                f"{CORPUS_MEASURES} cannot name a model, as --measures keeps its results under that name"
            )
        if "model_type" not in given:
            raise InputError(f"the architecture {name} needs a model_type")
        return Design(name.lower(), architecture_of(given["model_type"]), dict(given))


def is_built_in(name: str) -> bool:
    """Whether a table's reader would take the name for that of one of our models."""
    try:
        return name.lower() == CORPUS_MEASURES or Registry().find(name) is not None
    except InputError:  # ours, with suffixes that it does not take
        return True


def _checked(design: Design, view: str) -> Design:
    architecture = design.architecture
    if design.actions not in architecture.actions:
        raise InputError(architecture.actions_refusal(design.stem))
    if view == JOINT and not architecture.searches:
        raise InputError(
            f"{design.name} has no {JOINT} row: its own row is that of the gold sequence"
        )
    if view == MARGINAL and not design.actions:
        raise InputError(
            f"{design.name} reads no trees, so there are none to sum over in a {MARGINAL} row"
        )
    return replace(design, is_marginal=view == MARGINAL)
