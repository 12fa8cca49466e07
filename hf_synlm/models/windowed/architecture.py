"""The memory study's two models."""

from typing import Any

from hf_synlm.models.architecture import Architecture, Fields
from hf_synlm.models.configs import make_config
from hf_synlm.trees.forest import Forest


class Windowed(Architecture):
    """`settings` are the config fields that fitting takes, and `steps` its usual updates, if it makes any."""

    is_windowed = True
    actions = (None,)

    def __init__(self, name: str, *settings: str, steps: int | None = None) -> None:
        self.presets, self.model_type = {name: {}, name.replace("_", "-"): {}}, f"synlm_{name}"
        self.settings, self.steps = ("window", "mem", *settings), steps

    def fitted(
        self, fields: Fields, trees: Forest, steps: int | None = None
    ) -> tuple[Any, Any, Fields]:
        """The model of these trees, its tokenizer, and how it was fitted."""
        from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

        config = make_config(fields)
        recipe = {name: getattr(config, name) for name in self.settings}
        recipe |= {"steps": steps or self.steps} if self.steps else {}
        model, tokenizer = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)].fit(trees, **recipe)
        return model, tokenizer, recipe


COUNTED = Windowed("windowed")
NEURAL = Windowed("neural_windowed", "embedding_size", "hidden_size", steps=1_000)
ARCHITECTURES = COUNTED, NEURAL
