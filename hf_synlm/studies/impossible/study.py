"""The impossible-language study: every model on perturbed versions of one text, each beside its control."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

from hf_synlm.data.perturbations import perturbation_named, separate_registrations
from hf_synlm.data.sources.base import TreeSource
from hf_synlm.data.sources.loading import open_source
from hf_synlm.data.sources.text import PerturbedSource, TextSource
from hf_synlm.grammar.switches import NO_VARIANT
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note
from hf_synlm.studies.comparison.plugins import Plugin
from hf_synlm.studies.comparison.study import ComparisonStudy, Language
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.impossible.settings import ImpossibleSettings
from hf_synlm.studies.study import Results, counted

_DEFAULT_CURVE = [0.1, 0.25, 0.5]
_STOCK = ("gpt2", "llama")


class ImpossibleStudy(ComparisonStudy[ImpossibleSettings]):
    """With `seeds`, the place of a fold is taken by another training on one and the same split."""

    name = "impossible"
    schema = ImpossibleSettings

    def __init__(self, config: ImpossibleSettings, folder: RunFolder) -> None:
        config = _completed(config, folder)
        for module in (name for name in config.plugins or () if not name.endswith(".py")):
            Plugin.named(module).load()  # a module runs only once, so what it registers must last
        with separate_registrations():
            super().__init__(config, folder)
            self._check_models()
            for name in config.languages or ():
                perturbation_named(name)  # a refusal should not wait for the reading
            with self.reading("source"):
                text = self._open_text()
                families = [
                    text.perturbed(names, config.seed)
                    for names in _families(config.languages or text.languages)
                ]
        split = self._choose_replicates(text)
        self._sources = {
            name: replace(family, only_fold=split) for family in families for name in family.names
        }
        for family in families:
            for fold in self.folds if split is None else [split]:
                family.splits(
                    fold, len(family.trees)
                )  # the hops can leave a small text's split empty
        self.cohorts = [[(name, NO_VARIANT) for name in family.names] for family in families]
        # A text without copies has the corpora that it had before copies were kept out of training.
        self.corpus_version = 1 if text.partition.first_copies is None else 2
        self.fixed_settings = {"text_digest": text.digest} | self.fixed_settings
        self.fixed_settings |= {"sentences": len(text.trees), "seeds_on_fold": split}
        folder.require_same(
            self.schema, self.fixed_settings
        )  # another text or seed also changes every language
        self.description |= {
            "source": text.description,
            "test_over_train": text.test_over_train,
            "languages": _languages(families, folder),
        }

    def plan(self) -> str:
        return f"{super().plan()} Each language is compared with its control, and none is averaged with another."

    def replicates(self) -> str:
        return (
            f"with {counted(self.config.seeds, 'seed')}"
            if self.config.seeds
            else super().replicates()
        )

    def _check_models(self) -> None:
        if any(settings["pairs"] for settings in self.model_settings.values()):
            raise InputError(
                "minimal pairs are checked against a true grammar, and a perturbed text has none"
            )
        self.leave_out_models_that_need_a_grammar("a perturbed text has none")
        if syntactic := [
            name for name, model in self.models.items() if model.design.strategy != "words"
        ]:
            with self.reading(f"trees for {syntactic[0]}"):
                note(
                    f"Perturbed text has no trees, so each sentence is one flat phrase to {some(syntactic)}."
                )

    def _open_text(self) -> TextSource:
        config = self.config
        first = config.sentences if "sentences" in config.model_fields_set else None
        given = config.model_dump(include={"keep_splits", "seed", "tokens", "licence"})
        return open_source(
            "text", text=config.text, grammar=config.grammar, sentences=first, **given
        )

    def _choose_replicates(self, text: TextSource) -> int | None:
        """Sets `folds`. Returns the one fold whose split all seeds share, if there are seeds."""
        config, is_named = self.config, "folds" in self.config.model_fields_set
        if not is_named:
            self.folds = self.folds[: 1 if config.seeds else text.folds]
        if config.seeds is None:
            return None
        if len(self.folds) > 1:
            raise InputError("seeds repeat the training on one fold, so name at most one with them")
        [split], self.folds = self.folds, list(range(config.seeds))
        return split

    def source(self, fold: int, language: Language) -> TreeSource:
        return self._sources[language[0]]

    @classmethod
    def results(cls, folder: RunFolder) -> Results:
        from hf_synlm.studies.impossible.page import impossible_page
        from hf_synlm.studies.impossible.results import ImpossibleRun

        run = ImpossibleRun(folder)
        return Results(lambda: run.frames, partial(impossible_page, run))


def _completed(config: ImpossibleSettings, folder: RunFolder) -> ImpossibleSettings:
    """The settings, with the defaults that depend on other settings."""
    given = config.model_fields_set
    follows: dict[str, Any] = {}
    if "curve" not in given and folder.settings_of(*config.models) is None:
        follows["curve"] = _DEFAULT_CURVE
    if config.tokens == "subwords":
        if "tokenizer" in given and config.tokenizer != "word":
            raise InputError(
                "the subwords that a language moves are the models' tokens, so no tokenizer applies"
            )
        follows["tokenizer"] = "word"
    named = {
        model.lower().partition("-")[0] for model in config.models
    } - folder.stored_settings().keys()
    architectures = dict(config.architectures)
    for name in named.intersection(_STOCK):
        if "model_type" not in architectures.get(name, {}):
            architectures[name] = {"config_name": f"{name}.json"} | architectures.get(name, {})
            follows["architectures"] = architectures
    return config.model_copy(update=follows)


def _families(typed: list[str]) -> list[list[str]]:
    """Each control, and then the languages that are compared with it."""
    families: dict[str, list[str]] = defaultdict(list)
    for language in map(perturbation_named, typed):
        control = perturbation_named(language.control)
        if control.control != control.name:
            cause = f"{control.name} cannot be the control of {language.name}"
            raise InputError(f"{cause}: it is itself compared with {control.control}")
        families[control.name] += [control.name, language.name]
    return [list(dict.fromkeys(names)) for names in families.values()]


def _languages(families: list[PerturbedSource], folder: RunFolder) -> dict[str, dict[str, Any]]:
    """What run.json says of each language. A folder never mixes two under one name."""
    finished = {key[2] for key in folder.entries}
    languages = {
        name: known
        for name, known in folder.description.get("languages", {}).items()
        if name in finished
    }
    for family in families:
        sizes = {key: family.description[key] for key in ("sentences", "words")}
        for name in family.names:
            current = {"control": family.names[0], "digest": family.digest_of(name), **sizes}
            if languages.get(name, current) != current:
                cause = f"the language {name} has changed since it was run here"
                raise error_at(
                    folder.path, None, f"{cause}; give it another name, or choose another --out"
                )
            languages[name] = current
    return languages
