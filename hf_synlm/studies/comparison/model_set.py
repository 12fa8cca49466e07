"""The models that a command names, each with its settings.

A name such as `lstm-td-marginal` is read as a `Design`. It has a stem (`lstm`), and may add a kind
of parser actions (`-td`) and a way of scoring (`-joint` or `-marginal`). A design and its settings
make a `Learner`, which trains the model.

An `Architecture` is a family of models. A model's setting "architecture", however, holds the fields
of its config, and the command's `architectures` change those fields, by stem.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hf_synlm.io.errors import error_at
from hf_synlm.io.notes import note
from hf_synlm.models.architecture import Architecture, Fields
from hf_synlm.models.learner import Learner, learner_of
from hf_synlm.models.plugins import Plugin, registered_here
from hf_synlm.models.recipe import PAPER, Recipe
from hf_synlm.models.registry import JOINT, MARGINAL, Design, Registry
from hf_synlm.models.user_versions import USER_MARK
from hf_synlm.studies.comparison.settings import ComparisonSettings
from hf_synlm.studies.folder import ModelRequest, RunFolder, merged
from hf_synlm.trees.transitions import SUFFIXES


class ModelSet:
    """A study's models, built in or the user's, with their settings.

    It can be pickled for a worker process. The plugins then run again there, and a notebook's
    models arrive as code.

    Args:
        config: The command's settings.
        folder: The run folder, whose models keep their settings.

    Attributes:
        models: The models, by name.
    """

    def __init__(self, config: ComparisonSettings, folder: RunFolder) -> None:
        self.plugins = [Plugin.named(name) for name in config.plugins or ()]
        self._load_plugins()
        from_script_or_notebook = registered_here()
        self._of_user = from_script_or_notebook | self._from_plugins
        self._papers_dropout = config.training == PAPER  # that of Kuribayashi et al. (2024)
        self._require_plugins(config, folder)
        named = [self._design(typed, config, folder) for typed in config.models]
        designs = {design.name: design for design in named}
        requests = {name: _request(design, config, folder) for name, design in designs.items()}
        settings = folder.resolve_models(requests)
        self.models = {name: learner_of(design, settings[name]) for name, design in designs.items()}
        used_stems = {design.stem.lower() for design in named}
        for stem in config.architectures.keys() - used_stems:
            cause = "no model of this run has that name"
            note(f"the architecture {stem} changes nothing here: {cause}")
        for model in self.models.values():
            model.check()

    def _load_plugins(self) -> None:
        """Run the plugins, each a file or a module, and keep their architectures by name."""
        self._from_plugins: dict[str, Architecture] = {}
        self._from_files: dict[str, Architecture] = {}
        for plugin in self.plugins:
            models = plugin.load()
            self._from_plugins |= models
            is_file = plugin.source is not None
            if is_file:
                self._from_files |= models

    def _registry(self, configured: Mapping[str, Fields]) -> Registry:
        """Return the parser of names. `configured` has changes to the models' configs, by stem."""
        return Registry(tuple(self._of_user.values()), configured, self._papers_dropout)

    def _require_plugins(self, config: ComparisonSettings, folder: RunFolder) -> None:
        """A folder may be somebody else's, so its plugins run only if the command names them."""
        named = {typed.casefold() for typed in config.models}
        for name, plugins in folder.description.get("plugins", {}).items():
            if plugins and name.casefold() in named and not self._registry({}).find(name):
                flag = shlex.join(["--plugins", ",".join(plugins)])
                cause = f"{name} is from a plugin; if you trust its code, add {flag}"
                raise error_at(folder.path, None, cause)

    def _design(self, typed: str, config: ComparisonSettings, folder: RunFolder) -> Design:
        """Return the model of a name. Its config is the folder's, with the command's changes."""
        name = typed.lower().removesuffix(JOINT).removesuffix(MARGINAL)
        # The suffixes are the parser's strategies: top-down, left-corner and bottom-up.
        without_actions = re.sub(rf"-({'|'.join(SUFFIXES)})$", "", name)
        stem = name if name in config.architectures else without_actions
        stored = folder.settings_of(name, name + MARGINAL) or {}  # the two share one training
        # This is the model without `architectures`, or None if only a config defines it.
        plain = self._registry({}).stem(stem)
        if "architecture" not in stored or (plain and _has_changed(plain, folder, name)):
            return self._registry(config.architectures).design(typed)
        given = config.architectures.get(stem, {})
        fields = merged(stored["architecture"], given)
        if fields != merged(plain.fields if plain else {}, given):
            # The folder's config differs from what the command alone would give, so say so.
            folder.note_taken({"architecture": fields}, name)
        return self._registry({**config.architectures, stem: fields}).design(typed)

    def of_plugins(self) -> dict[str, list[str]]:
        """Return for each model that a plugin defines the plugins that it may need."""
        return {
            name: [plugin.name for plugin in self.plugins]
            for name, model in self.models.items()
            if model.design.architecture in self._from_plugins.values()
        }

    def __getstate__(self) -> dict[str, Any]:
        """A plugin file's architecture travels as its name, since the worker runs the file too."""
        name_of = {architecture: name for name, architecture in self._from_files.items()}
        models = dict(self.models)
        for name, model in self.models.items():
            if model.design.architecture in name_of:
                models[name] = _with_architecture(model, name_of[model.design.architecture])
        return {"plugins": self.plugins, "models": models}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.plugins = state["plugins"]
        self._load_plugins()
        self.models = dict(state["models"])
        for name, model in state["models"].items():
            if isinstance(model.design.architecture, str):
                architecture = self._from_files[model.design.architecture]
                self.models[name] = _with_architecture(model, architecture)


def _with_architecture(model: Learner, architecture: Any) -> Learner:
    return replace(model, design=replace(model.design, architecture=architecture))


def _has_changed(design: Design, folder: RunFolder, trained_as: str) -> bool:
    """Return whether a user has edited the model, whose config is then no longer the folder's.

    `trained_as` is the model's name in lower case, without `-marginal`. Only the version of a
    user's own model has `USER_MARK`, which a digest of its plugin and its config follows.
    """
    versions = {
        version
        for name, version in folder.versions().items()
        if name.lower().removesuffix(MARGINAL) == trained_as
    }
    version = design.architecture.version
    return USER_MARK in version and version not in versions


def _request(design: Design, config: ComparisonSettings, folder: RunFolder) -> ModelRequest:
    """Return what the command asks of one model, for the folder to complete or refuse."""
    learner = learner_of(design)
    # A model that is new to the folder copies settings from the others, but only within a scope.
    # Each recipe is a scope, since a batch size counts sentences in `rnng_recipe` and blocks of
    # tokens in `recipe`. Epochs mean the same in all, and so need no scope.
    recipe_name = getattr(design.architecture, "recipe_setting", "")
    has_changed = _has_changed(design, folder, design.trained_as.lower())
    return ModelRequest(
        defaults=learner.default_settings(config),
        given=learner.given_settings(config),
        trained_with=(design.trained_as, design.trained_as + MARGINAL),
        renewed=("architecture",) if has_changed else (),  # it may differ from the stored one
        scopes=dict.fromkeys(Recipe.model_fields.keys() - {"epochs"}, recipe_name),
    )
