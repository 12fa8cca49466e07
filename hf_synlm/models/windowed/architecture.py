"""How `synlm train` fits the memory study's two models, which see only a short window of symbols.

One is estimated from counts, and the other is a small neural network. The setting `window`
is the number of symbols that they see. `mem` says how often a memory token, which names the
finished subtrees so far, stands among the words.
"""

from typing import Any

from hf_synlm.models.architecture import Architecture, Fields
from hf_synlm.models.configs import make_config
from hf_synlm.trees.forest import Forest


class Windowed(Architecture):
    """A family of windowed models.

    Args:
        name: The name of its model.
        *settings: The config fields that its Hugging Face class's `fit` takes, besides `window`
            and `mem`.
        steps: Its usual number of updates, or None if it is fitted by counting.
    """

    is_windowed = True  # so the model itself puts the memory tokens among the words
    actions = (None,)  # its name takes no suffix of parser actions, such as -td

    def __init__(self, name: str, *settings: str, steps: int | None = None) -> None:
        # The name may be typed with - in place of _. It sets no field of the config.
        self.presets = {name: {}, name.replace("_", "-"): {}}
        self.model_type = f"synlm_{name}"
        self.settings = ("window", "mem", *settings)
        self.steps = steps

    def fitted(
        self, fields: Fields, trees: Forest, steps: int | None = None
    ) -> tuple[Any, Any, Fields]:
        """Fit a model of this family.

        Args:
            fields: The fields of its config.
            trees: The training trees.
            steps: The number of updates, if not the usual one. A model of counts ignores it.

        Returns:
            The Hugging Face model, its tokenizer, and the settings that it was fitted with.
        """
        from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

        config = make_config(fields)
        recipe = {name: getattr(config, name) for name in self.settings}
        if self.steps:
            recipe["steps"] = steps or self.steps
        model, tokenizer = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)].fit(trees, **recipe)
        return model, tokenizer, recipe


COUNTED = Windowed("windowed")
NEURAL = Windowed("neural_windowed", "embedding_size", "hidden_size", steps=1_000)
ARCHITECTURES = COUNTED, NEURAL
