"""Telling a report's reader what the stages of a learning curve mean.

A stage is a share of a model's training, at which `--curve` has the model scored.
"""

from collections.abc import Collection, Mapping
from typing import Any

from hf_synlm.io.errors import some


def is_neural(model_settings: Mapping[str, Any]) -> bool:
    """Return whether `model_settings` are a neural model's. No other kind has epochs."""
    return "epochs" in model_settings


def what_a_stage_is(settings: Mapping[str, Mapping[str, Any]], models: Collection[str]) -> str:
    """Return a sentence for each kind of curve that some models have.

    Args:
        settings: The settings of each model, by its name.
        models: The names of the models that have a curve.
    """
    # A neural model is scored as it trains, unless `--curve-over data` has it trained anew.
    over_updates = [
        name
        for name in models
        if is_neural(settings[name]) and settings[name].get("curve_over") != "data"
    ]
    over_data = [name for name in models if name not in over_updates]
    kinds = {
        "the updates of one training": over_updates,
        "the training set, with a new model for each": over_data,
    }
    return " ".join(
        f"For {some(names)}, a stage is a share of {kind}."
        for kind, names in kinds.items()
        if names
    )
