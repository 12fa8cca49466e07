"""The new model that run_clm.py's flags name."""

from dataclasses import replace

from transformers import CONFIG_MAPPING

from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.configs import fields_named, make_config
from hf_synlm.models.registry import Design, Registry, architecture_of, built_in
from hf_synlm.training.run_clm.flags import Arguments
from hf_synlm.training.run_clm.spelling import assignments

_TRAINED = ("gradients", "counts", "trees")


def design_named(arguments: Arguments, actions: str | None = None) -> Design:
    """A config's fields replace those of --model_type. `actions` are those that the other flags ask for."""
    named = model_named(arguments.model_type) if arguments.model_type else None
    fields = named.fields if named else {}
    if arguments.config_name:
        replaced, fields = fields, fields_named(arguments.config_name, **arguments.hub)
        if any(fields.get(name, value) != value for name, value in replaced.items()):
            note(f"--config_name {arguments.config_name} replaces the model of --model_type {arguments.model_type}")
    fields = fields | assignments(arguments.config_overrides, "--config_overrides")
    architecture, stem = architecture_of(fields["model_type"]), named.stem if named else fields["model_type"]
    if named and named.actions and actions not in (None, named.actions):
        raise InputError(f"--model_type {arguments.model_type} disagrees with the actions {actions}")
    actions = actions or (named.actions if named else None)
    if actions is None and None not in architecture.actions:
        own = architecture.strategy_of(make_config(fields))
        actions = min(architecture.actions, key=lambda suffix: architecture.strategy(suffix) != own)
    if actions not in architecture.actions:
        raise InputError(architecture.actions_refusal(stem))
    return replace(Design(stem, architecture, fields), actions=actions)


def model_named(name: str) -> Design:
    """A name of the studies, or any model type of transformers. Its actions may be left to other flags."""
    stock = {model_type: {"model_type": model_type} for model_type in CONFIG_MAPPING.keys()}  # noqa: SIM118
    registry = Registry(configured=stock | dict.fromkeys(["ngram", "n-gram"], Registry().design("3gram").fields))
    design = registry.stem(name.strip()) or registry.find(name.strip())
    if design is None:
        stems = [next(iter(known.presets)) if known.learning == "trees" else ", ".join(known.presets)
                 for known in built_in() if known.learning in _TRAINED and known.presets]  # fmt: skip
        choices = f"3gram (any order), {', '.join(stems)}, or a type of transformers such as gpt2"
        raise InputError(f"--model_type {name!r} is not a causal language model: choose from {choices}")
    if design.is_marginal or design.architecture.learning not in _TRAINED:
        raise InputError(f"{name} is a row of a study, not a model that can be trained and saved")
    return design
