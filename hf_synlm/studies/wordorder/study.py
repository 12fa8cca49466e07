"""The word-order study: every model on every order of one source of trees."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from hf_synlm.data.sources.base import TreeSource
from hf_synlm.data.sources.loading import open_source
from hf_synlm.grammar.analysis import require_finite
from hf_synlm.io.errors import InputError, some
from hf_synlm.models.registry import CORPUS_MEASURES
from hf_synlm.studies.comparison.files import words_file
from hf_synlm.studies.comparison.study import ComparisonStudy, Language
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.studies.study import Job, Outcome, Results, counted
from hf_synlm.studies.wordorder.settings import OF_TREEBANKS, WordOrderSettings

if TYPE_CHECKING:
    from hf_synlm.reporting.page import Page


class _CorpusTask(NamedTuple):
    """A job that measures a corpus or stores its words, and trains no model.

    Attributes:
        measures: Whether to compute the measures of the corpus.
        words: Whether to store the words of its test set.
    """

    fold: int
    language: Language
    measures: bool
    words: bool


class WordOrderStudy(ComparisonStudy[WordOrderSettings]):
    """The study of Kuribayashi et al. (2024), on the trees of a grammar or a treebank.

    Args:
        config: The command's settings.
        folder: The run folder.
    """

    name = "wordorder"
    schema = WordOrderSettings

    def __init__(self, config: WordOrderSettings, folder: RunFolder) -> None:
        super().__init__(config, folder)
        with self.reading("source"):  # keeps the warnings for the report, under this name
            self._source = self._open_source()
        source, orders = self._source, self._source.orders
        # With `lexicon_seed`, each fold has a source of its own, with its pseudo-words drawn again.
        self._fold_sources: dict[int, TreeSource] = {}
        if config.lexicon_seed is not None:
            self._fold_sources = {fold: self._with_lexicon(fold) for fold in self.folds}
        self._languages = self._chosen_languages()
        self.keeps_words = config.words  # whether to store each test word's surprisal
        # Languages can train as one group only if their sentences are equally long.
        self.cohorts = orders.same_length_groups(self._languages)
        self.corpus_version = source.version
        corpus_versions = {entry.corpus for entry in folder.entries.values()}
        self._has_outdated_corpora = bool(corpus_versions - {source.version})
        # A folder refuses a change of its `fixed_settings`. The `description` goes into run.json.
        self.fixed_settings = {"grammar_digest": source.digest} | self.fixed_settings
        self.description |= {
            "grammar_digest": source.digest,
            "source": source.description,
            "test_over_train": source.test_over_train,  # a ratio of sizes, if folds share text
            "switches": [switch.model_dump() for switch in orders.switches],
        }
        if source.grammar is None:
            self.leave_out_models_that_need_a_grammar("these trees come from none")
            if any(settings["pairs"] for settings in self.model_settings.values()):
                raise InputError(
                    "minimal pairs are checked against a true grammar, and these trees come from "
                    "none"
                )
        if config.measures:  # the corpora's measures are stored as if they were a model's results
            self.model_settings[CORPUS_MEASURES] = {}
        # The votes say how common each order is among the world's languages.
        has_new_votes = config.is_from_command("frequencies") or config.is_from_command("weighting")
        has_stored_votes = folder.has_results and (folder.path / "typology.json").exists()
        if has_new_votes or not has_stored_votes:
            from hf_synlm.typology.sources import votes_for

            with self.reading("frequencies"):
                votes = votes_for(orders, self.config.frequencies, self.config.weighting)
            self.files["typology.json"] = (votes.model_dump_json() + "\n").encode()

    def _open_source(self) -> TreeSource:
        """Open the grammar or treebank, and fit the default folds to those that it has."""
        config = self.config
        given = [name for name in config.SOURCES if name in config.model_fields_set]
        named = [name for name in given if getattr(config, name)]
        if len(named) > 1:
            raise InputError(f"give {' or '.join(named)}, not both")
        if config.lexicon_seed is not None and (config.treebank or config.source):
            raise InputError(
                "lexicon_seed draws a grammar's pseudo-words, and these trees have words of their "
                "own"
            )
        source: TreeSource  # "orders" asks for trees that can be put in any word order
        if config.treebank:
            limit = config.sentences if "sentences" in config.model_fields_set else None
            options = config.model_dump(include={"treebank", *OF_TREEBANKS})
            source = open_source("orders", sentences=limit, **options)
            self.fixed_settings["sentences"] = limit or source.description["sentences"]
        else:
            self.ignores(OF_TREEBANKS, "it is for a treebank")
            source = config.source or open_source("orders", grammar=self._grammar_name)
        if source.grammar:
            require_finite(source.grammar)
        self.use_folds_of(source)
        return source

    @property
    def _grammar_name(self) -> str | None:
        """The grammar that the user named, or None for the default."""
        return self.config.grammar if "grammar" in self.config.model_fields_set else None

    def _with_lexicon(self, fold: int) -> TreeSource:
        """Open the grammar with the pseudo-words that `lexicon_seed` gives this fold."""
        seed = self.config.lexicon_seed
        if seed == "fold":
            seed = fold + 1  # a lexicon's default seed is 1
        return open_source("orders", grammar=self._grammar_name, lexicon_seed=seed)

    def _chosen_languages(self) -> list[Language]:
        """Return the pairs of an order and a comp that `--orders` and `--comp` ask for."""
        source, config = self._source, self.config
        # The references are orders that no switches give, such as a treebank's own, `attested`.
        every = [*source.orders.names, *source.references]
        chosen = {order for order, _ in map(source.language, config.orders or every)}
        names = sorted(chosen, key=every.index)
        comps: list[str | None] = [config.comp]
        if config.comp.lower() == "both":
            comps = [*source.orders.variants]
        elif config.comp.lower() == "follows":
            comps = [None]  # each order gets the one comp that goes with it
        # A reference has no comp, so it would come once for each comp.
        languages = [source.language(name, comp) for name, comp in product(names, comps)]
        return list(dict.fromkeys(languages))

    def plan(self) -> str:
        """Say what the run will train, and how many languages stand behind each order."""
        orders = self._source.orders
        # This leaves out a reference, such as a treebank's attested order.
        scored = [order for order, _ in self._languages if order in orders.values_by_name]
        count = len(set(scored))
        if len(scored) == count:
            return f"{super().plan()} Each order is one language."
        unnamed = some(switch.name for switch in orders.of_variant)
        return (
            f"{super().plan()} Each of its {counted(count, 'order')} is the mean of "
            f"{len(scored) // count} languages, which differ in {unnamed}. "
            "--comp follows trains only one."
        )

    def source(self, fold: int, language: Language) -> TreeSource:
        """Return the trees of a `fold`. Each `language` reorders the same ones."""
        return self._fold_sources.get(fold, self._source)

    def jobs(self, folder: RunFolder, is_done: Callable[[Key], bool]) -> Iterator[Job]:
        """Yield the missing jobs of the models, and then those of the corpora."""
        yield from super().jobs(folder, is_done)
        for fold, language in product(self.folds, self._languages):
            key = (CORPUS_MEASURES, fold, *language)
            measures = self.config.measures and not is_done(key)
            words = self.keeps_words and not (folder.path / words_file(fold, *language)).exists()
            if measures or words:
                yield Job(
                    keys=(key,) if measures else (),
                    task=_CorpusTask(fold, language, measures, words),
                    kind=CORPUS_MEASURES if measures else "words",
                )

    def work(self, job: Job, device: str) -> Outcome:
        task = job.task
        if not isinstance(task, _CorpusTask):
            outcome = super().work(job, device)
            # After a correction of the corpora, the stored words no longer fit the surprisals.
            if task.keeps_words and self._has_outdated_corpora:
                for language in task.languages:
                    outcome.files |= self._words(task.fold, language)
            return outcome
        outcome = Outcome(files=self._words(task.fold, task.language) if task.words else {})
        if task.measures:
            from hf_synlm.evaluation.corpus_measures import corpus_measures

            [key] = job.keys
            outcome.results[key] = corpus_measures(self.corpus(task.fold, task.language))
        return outcome

    def _words(self, fold: int, language: Language) -> dict[str, bytes]:
        from hf_synlm.studies.wordorder.word_table import words_bytes

        return {words_file(fold, *language): words_bytes(self.corpus(fold, language))}

    def trial_seconds(self, job: Job, device: str) -> float | None:
        """Estimate a `job`'s seconds, or return None if a dry run can simply time all of it."""
        return None if isinstance(job.task, _CorpusTask) else super().trial_seconds(job, device)

    @classmethod
    def results(cls, folder: RunFolder, *pooled: RunFolder) -> Results:
        """Return the results of a `folder`, together with those of any `pooled` folders."""
        from hf_synlm.studies.wordorder.page import wordorder_page
        from hf_synlm.studies.wordorder.results import WordOrderRun

        run = WordOrderRun(folder, *pooled)

        def page() -> "Page":
            whole = wordorder_page(run)
            if not pooled and (folder.path / "words").is_dir():
                from hf_synlm.studies.wordorder.explanation_figure import explanation_sections

                whole.sections += explanation_sections(run)
            return whole

        return Results(lambda: run.frames, page)
