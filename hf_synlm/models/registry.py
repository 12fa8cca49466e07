"""The list of architectures, and the parser of model names such as `lstm-td-marginal`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module

from hf_synlm.io.errors import InputError
from hf_synlm.models.architecture import Architecture, Fields, Neural
from hf_synlm.models.configs import without_dropout
from hf_synlm.registration import MODELS
from hf_synlm.trees.actions import Strategy

# A name may end in one of these. They ask for the cost of a sentence together with its gold tree,
# and for that of the sum over its parses. A model that searches always reports its joint cost too,
# so its name means the same model with or without -joint. Messages call each such result a row.
JOINT, MARGINAL = "-joint", "-marginal"
# A run folder stores the measures of its corpora as if they were the results of this model.
CORPUS_MEASURES = "measures"


@cache
def built_in() -> tuple[Architecture, ...]:
    """Return the architectures that come with the package.

    A family is registered by its line in `registration.MODELS`. The three families that have no
    Hugging Face class of their own are listed here.
    """
    folders = [f"hf_synlm.models.{name}" for name in ("oracle", "pretrained", "transformer")]
    # Each value is the module of a model's class, such as `hf_synlm.models.rnng.modeling`.
    folders += [module.rpartition(".")[0] for module in MODELS.values()]
    architectures: list[Architecture] = []
    for folder in dict.fromkeys(folders):
        architectures += import_module(f"{folder}.architecture").ARCHITECTURES
    return tuple(architectures)


def architecture_of(model_type: str) -> Architecture:
    """Return the built-in architecture of a `model_type`, or else one for any causal model."""
    for architecture in built_in():
        # A family without a config has the empty `model_type`, which must not match.
        if model_type and architecture.model_type == model_type:
            return architecture
    return Neural()


@dataclass(frozen=True)
class Design:
    """What a model's name means.

    Attributes:
        stem: The name without suffixes, such as `lstm`.
        architecture: The model's family.
        fields: The fields of its config.
        actions: The suffix that says which parser actions it reads, such as `td`, or None.
        is_marginal: Whether a sentence is scored by the sum over its parses.
    """

    stem: str
    architecture: Architecture
    fields: Fields
    actions: str | None = None
    is_marginal: bool = False

    @property
    def trained_as(self) -> str:
        """The name without `-marginal`. Models that agree in this can share one training run."""
        return f"{self.stem}-{self.actions}" if self.actions else self.stem

    @property
    def name(self) -> str:
        """The whole name, in its usual spelling."""
        return self.trained_as + MARGINAL if self.is_marginal else self.trained_as

    @property
    def strategy(self) -> Strategy:
        """The way in which trees become the token sequences that the model reads."""
        return self.architecture.strategy(self.actions)


@dataclass(frozen=True)
class Registry:
    """The models that a name can stand for.

    Attributes:
        added: Users' architectures, which come before the built-in ones.
        configured: Config fields that change a model or define a new one, by the model's stem.
        papers_dropout: Whether built-in models have the dropout of Kuribayashi et al. (2024). If
            not, it is left out of their fields, so that the training recipe can choose it.
    """

    added: tuple[Architecture, ...] = ()
    configured: Mapping[str, Fields] = field(default_factory=dict)
    papers_dropout: bool = True

    def design(self, typed: str) -> Design:
        """Return what the name `typed` means, or raise an `InputError` that lists the choices."""
        found = self.find(typed)
        if found:
            return found
        families = [family for family in (*self.added, *built_in()) if isinstance(family, Neural)]
        stems = [stem for family in families for stem in family.presets]
        raise InputError(
            f"unknown model {typed!r}. The built-in models are 3gram (or any other order), "
            f"{', '.join(stems)}, fewshot:HUB_ID and oracle. To read parser actions, add -td, -lc "
            "or -bu to a name, and after that -marginal to sum over parses. A config file or a "
            "plugin can add other models"
        )

    def find(self, typed: str) -> Design | None:
        """Return what the name `typed` means, or None if it is unknown.

        A name is STEM or STEM-ACTIONS, and either may be followed by -joint or -marginal. If the
        whole name is itself a stem, that reading wins.
        """
        design = self.stem(typed)
        if design:
            return _checked(design, "")

        ending = next((end for end in (JOINT, MARGINAL) if typed.lower().endswith(end)), "")
        name = typed[: len(typed) - len(ending)]
        stem, _, actions = name.rpartition("-")
        design = self.stem(stem)
        # A usual suffix that this family lacks is taken too, so that `_checked` can say why not.
        usual_suffixes = Architecture.actions
        if design and actions.lower() in (*usual_suffixes, *design.architecture.actions):
            return _checked(replace(design, actions=actions.lower()), ending)

        design = self.stem(name)
        return _checked(design, ending) if design else None

    def stem(self, name: str) -> Design | None:
        """Return the design of a `name` without suffixes, or None. Its actions are not yet set.

        A preset is the config that an architecture has for a name. Configured fields change it. If
        they include a `model_type`, they are a whole config, and replace the preset.
        """
        given = self.configured.get(name.lower(), {})
        for architecture in (*self.added, *built_in()):
            preset = architecture.preset(name)
            if preset:
                usual_name, fields = preset
                if not self.papers_dropout and architecture not in self.added:
                    fields = without_dropout(fields)
                if "model_type" not in given:
                    return Design(usual_name, architecture, fields | given)
                if given["model_type"] == architecture.model_type:
                    return Design(usual_name, architecture, dict(given))
        # No preset fits, so only the configured fields can define the model.
        if name.lower() not in self.configured:
            return None
        if name.lower() == CORPUS_MEASURES:
            raise InputError(
                f"{CORPUS_MEASURES} cannot name a model, because --measures stores its results "
                "under that name; choose another"
            )
        if "model_type" not in given:
            raise InputError(f"the architecture {name} needs a model_type")
        return Design(name.lower(), architecture_of(given["model_type"]), dict(given))


def is_built_in(name: str) -> bool:
    """Return whether a `name` is reserved, because it would be taken for a built-in model's."""
    try:
        return name.lower() == CORPUS_MEASURES or Registry().find(name) is not None
    except InputError:  # the stem is built in, but does not take these suffixes
        return True


def _checked(design: Design, ending: str) -> Design:
    """Refuse suffixes that the model cannot take. `ending` is -joint, -marginal or empty."""
    architecture = design.architecture
    if design.actions not in architecture.actions:  # which has None if no suffix is needed
        raise InputError(architecture.actions_refusal(design.stem))
    if ending == JOINT and not architecture.searches:
        raise InputError(
            f"{design.name} has no {JOINT} row, because it does not search for trees: its own row "
            "already scores the gold sequence"
        )
    if ending == MARGINAL and not design.actions:
        raise InputError(
            f"{design.name} reads no trees, so it has no {MARGINAL} row, which sums over trees"
        )
    return replace(design, is_marginal=ending == MARGINAL)
