"""The new model that run_clm.py's flags name."""

from dataclasses import replace
from typing import Any

from hf_synlm.inputs.errors import InputError
from hf_synlm.models.architecture import Fields
from hf_synlm.models.configs import fields_named
from hf_synlm.models.registry import Design, Registry, architecture_of, built_in


def design_named(
    model_type: str | None, config_name: str | None, actions: str | None, overrides: Fields, **hub: Any
) -> Design:
    """A name is the studies' own, or any model type of transformers. A config's fields replace the name's."""
    name = (model_type or "model").lower()
    stem, _, suffix = name.rpartition("-")
    if suffix not in {known for architecture in built_in() for known in architecture.actions}:
        stem = name
    elif actions not in (None, suffix):
        raise InputError(f"--model_type {name} disagrees with --actions {actions}")
    else:
        actions = suffix
    named = Registry().stem({"ngram": "3gram", "n-gram": "3gram"}.get(stem, stem))
    fields = fields_named(config_name, **hub) if config_name else named.fields if named else {"model_type": stem}
    fields = fields | overrides
    architecture = architecture_of(fields["model_type"])
    if None not in architecture.actions:
        actions = actions or fields.get("strategy", architecture.actions[0])
    if actions not in architecture.actions:
        raise InputError(architecture.actions_refusal(stem))
    return replace(Design(stem, architecture, fields), actions=actions)
