"""The impossible-language study, which trains every model on perturbed versions of one text."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from hf_synlm.data.perturbations import perturbation_named, separate_registrations
from hf_synlm.data.sources.base import TreeSource
from hf_synlm.data.sources.loading import open_source
from hf_synlm.data.sources.text import PerturbedSource, TextSource
from hf_synlm.grammar.switches import NO_VARIANT
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note
from hf_synlm.models.plugins import Plugin
from hf_synlm.studies.comparison.context import ngram_context
from hf_synlm.studies.comparison.study import ComparisonStudy, Language
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.impossible.settings import ImpossibleSettings
from hf_synlm.studies.study import Job, Outcome, Results, counted

_DEFAULT_CURVE = [0.1, 0.25, 0.5]  # the shares of training at which models are also tested
_STOCK = ("gpt2", "llama")  # architectures of transformers, for which hf_synlm has a small config


class ImpossibleStudy(ComparisonStudy[ImpossibleSettings]):
    """The study of Kallini et al. (2024), on any text.

    A language is the text with each sentence perturbed by some rule, such as shuffling. It is
    compared with its control, a language that has the same tokens in each sentence. A family is a
    control and the languages that are compared with it.

    With the setting `seeds`, the replicates that the base class calls folds are trainings on one
    and the same fold of the text.

    Args:
        config: The command's settings.
        folder: The run folder.
    """

    name = "impossible"
    schema = ImpossibleSettings

    def __init__(self, config: ImpossibleSettings, folder: RunFolder) -> None:
        config = _completed(config, folder)
        # Plugins may register languages, which the `with` block forgets at its end. A .py file is
        # run anew for each study. A module is imported only once, so it must load before the block.
        for plugin in config.plugins or ():
            if not plugin.endswith(".py"):
                Plugin.named(plugin).load()
        with separate_registrations():
            super().__init__(config, folder)
            self._check_models()
            for name in config.languages or ():
                perturbation_named(name)  # refuses an unknown name before the text is read
            with self.reading("source"):  # keeps the notes for the report
                text = self._open_text()
                names_by_family = _families(config.languages or text.languages)
                families = [text.perturbed(names, config.seed) for names in names_by_family]
        shared_fold = self._choose_replicates(text)
        self._sources = {
            name: replace(family, only_fold=shared_fold)
            for family in families
            for name in family.names
        }
        folds = self.folds if shared_fold is None else [shared_fold]
        for family, fold in product(families, folds):
            # This refuses an empty split, which can arise as the hop languages, which move a
            # verb's marker some words later, drop the sentences that have no room for that.
            family.splits(fold, len(family.trees))
        # A family's languages can train as one group. Unlike word orders, they have no variants.
        self.cohorts = [[(name, NO_VARIANT) for name in family.names] for family in families]
        # Version 1 trained on copies of test sentences. Without any copies, its results still hold.
        has_copies = text.partition.first_copies is not None
        self.corpus_version = 2 if has_copies else 1
        # The digest goes first, so that a refusal names another text before any other difference.
        self.fixed_settings = {"text_digest": text.digest} | self.fixed_settings
        self.fixed_settings |= {"sentences": len(text.trees), "seeds_on_fold": shared_fold}
        # Another text or seed changes every language too, so refuse that before `_languages` does.
        folder.require_same(self.schema, self.fixed_settings)
        self.description |= {
            "source": text.description,
            # This ratio of sizes widens the confidence intervals, as the folds share their text.
            "test_over_train": text.test_over_train,
            "languages": _languages(families, folder),
        }

    def plan(self) -> str:
        return (
            f"{super().plan()} Each language is compared with its control, and none is averaged "
            "with another."
        )

    def replicates(self) -> str:
        """Return the phrase of the plan that says how many seeds or folds are trained."""
        if self.config.seeds:
            return f"with {counted(self.config.seeds, 'seed')}"
        return super().replicates()

    def _check_models(self) -> None:
        wants_minimal_pairs = any(settings["pairs"] for settings in self.model_settings.values())
        if wants_minimal_pairs:
            raise InputError(
                "minimal pairs are checked against a true grammar, and a perturbed text has none"
            )
        self.leave_out_models_that_need_a_grammar("a perturbed text has none")
        # A model that predicts no parser actions has the strategy "words".
        syntactic = [name for name in self.models if self.models[name].design.strategy != "words"]
        if syntactic:
            with self.reading(f"trees for {syntactic[0]}"):  # keeps the note under this name
                note(
                    "Perturbed text has no trees, so each sentence is one flat phrase to "
                    f"{some(syntactic)}."
                )

    def _open_text(self) -> TextSource:
        config = self.config
        # A text is cut to its first sentences only if the user gave their number.
        first = config.sentences if "sentences" in config.model_fields_set else None
        options = config.model_dump(include={"keep_splits", "seed", "tokens", "licence"})
        options |= {"text": config.text, "grammar": config.grammar, "sentences": first}
        return open_source("text", **options)

    def _choose_replicates(self, text: TextSource) -> int | None:
        """Set `folds` to the replicates. If those are seeds, return the fold that they share."""
        config = self.config
        if "folds" not in config.model_fields_set:
            count = 1 if config.seeds else text.folds
            self.folds = self.folds[:count]
        if config.seeds is None:
            return None
        if len(self.folds) > 1:
            raise InputError("seeds repeat the training on one fold, so name at most one with them")
        [shared_fold] = self.folds
        self.folds = list(range(config.seeds))
        return shared_fold

    def source(self, fold: int, language: Language) -> TreeSource:
        """Return the text of a `language`'s family, which serves every `fold`."""
        name, _ = language
        return self._sources[name]

    def work(self, job: Job, device: str) -> Outcome:
        """Do a `job` on a `device`, and add to each n-gram's results how far back it sees."""
        outcome = super().work(job, device)
        for (model, fold, name, comp), lines in outcome.results.items():
            context = ngram_context(self.models[model], self.corpus(fold, (name, comp)))
            for line in lines:
                line |= context
        return outcome

    @classmethod
    def results(cls, folder: RunFolder) -> Results:
        from hf_synlm.studies.impossible.page import impossible_page
        from hf_synlm.studies.impossible.results import ImpossibleRun

        run = ImpossibleRun(folder)
        return Results(lambda: run.frames, partial(impossible_page, run))


def _completed(config: ImpossibleSettings, folder: RunFolder) -> ImpossibleSettings:
    """Return the settings, with the defaults that depend on other settings filled in."""
    given = config.model_fields_set
    implied: dict[str, Any] = {}
    any_model_has_results = folder.settings_of(*config.models) is not None
    if "curve" not in given and not any_model_has_results:
        implied["curve"] = _DEFAULT_CURVE
    if config.tokens == "subwords":
        if "tokenizer" in given and config.tokenizer != "word":
            raise InputError(
                "the subwords that a language moves are the models' tokens, so no tokenizer applies"
            )
        implied["tokenizer"] = "word"  # takes each of those subwords as one token
    # A stock architecture that is new to the folder gets the config that comes with hf_synlm.
    named = {model.lower().partition("-")[0] for model in config.models}
    new = named - folder.stored_settings().keys()
    architectures = dict(config.architectures)
    for name in new.intersection(_STOCK):
        has_whole_config = "model_type" in architectures.get(name, {})
        if not has_whole_config:
            architectures[name] = {"config_name": f"{name}.json"} | architectures.get(name, {})
            implied["architectures"] = architectures
    return config.model_copy(update=implied)


def _families(typed: list[str]) -> list[list[str]]:
    """Sort languages into families. Each starts with its control, even if that was not named."""
    families: dict[str, list[str]] = defaultdict(list)
    for language in map(perturbation_named, typed):
        control = perturbation_named(language.control)
        if control.control != control.name:
            cause = f"{control.name} cannot be the control of {language.name}"
            raise InputError(f"{cause}: it is itself compared with {control.control}")
        families[control.name] += [control.name, language.name]
    return [list(dict.fromkeys(names)) for names in families.values()]


def _languages(families: list[PerturbedSource], folder: RunFolder) -> dict[str, dict[str, Any]]:
    """Return what run.json says of each language, and refuse one that has changed."""
    finished = {name for _model, _fold, name, _variant in folder.entries}
    stored = folder.description.get("languages", {})
    languages = {name: stored[name] for name in stored if name in finished}
    for family in families:
        sizes = {key: family.description[key] for key in ("sentences", "words")}
        for name in family.names:
            current = {"control": family.names[0], "digest": family.digest_of(name), **sizes}
            if languages.get(name, current) != current:
                cause = f"the language {name} has changed since it was run here"
                cure = "give it another name, or choose another --out"
                raise error_at(folder.path, None, f"{cause}; {cure}")
            languages[name] = current
    return languages
