"""What a study's settings say about how one neural model is trained."""

from dataclasses import dataclass
from typing import cast

from hf_synlm.models.architecture import Fields, Neural
from hf_synlm.models.recipe import CONVERGING, Recipe
from hf_synlm.models.registry import Design


@dataclass(frozen=True)
class TrainingChoices:
    """The choices that are made before a model meets its corpus.

    Attributes:
        design: What the model's name means: its family, its config fields and its parser actions.
        settings: The model's settings, as run.json stores them.
    """

    design: Design
    settings: Fields

    @property
    def architecture(self) -> Neural:
        """The model's family."""
        return cast(Neural, self.design.architecture)

    @property
    def converges(self) -> bool:
        """Whether the model gets the default recipe, and not that of Kuribayashi et al. (2024)."""
        return bool(self.settings["training"] == CONVERGING)

    @property
    def fixed_recipe(self) -> Fields:
        """The parts of the recipe that the settings fix. The corpus decides the others."""
        parts = {name: self.settings[name] for name in Recipe.model_fields}
        return {name: value for name, value in parts.items() if value is not None}

    @property
    def in_blocks(self) -> bool:
        """Whether the model trains on blocks of tokens that cross sentences."""
        return not (self.architecture.whole_sentences or self.settings["whole_sentences"])
