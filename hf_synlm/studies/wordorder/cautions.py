"""What a reader should know before concluding anything from a word-order run."""

from collections.abc import Iterator

from hf_synlm.io.errors import some
from hf_synlm.models.recipe import Recipe
from hf_synlm.studies.wordorder.pooling import designs, is_trained
from hf_synlm.studies.wordorder.results import WordOrderRun

_FEW_SENTENCES, _FEW_TEST_SENTENCES = 5_000, 200
_NOTABLE_SEARCH_ERROR = 1
_MOST_OF_THE_PARSES = 99
_FAR_UNDER_THE_ORACLE = 0.5


def cautions(run: WordOrderRun) -> list[str]:
    return [
        *_under_the_oracle(run),
        *_too_small(run),
        *_one_seed(run),
        *run.notes,
        *_search_errors(run),
        *_lost_parses(run),
    ]


def _too_small(run: WordOrderRun) -> Iterator[str]:
    runs = run.perplexities
    descriptions = [journal.description for journal in run.journals.values()]
    sentences = min(own["settings"]["sentences"] for own in descriptions)
    models = [settings for own in descriptions for settings in own["model_settings"].values()]
    epochs = min((own["epochs"] for own in models if is_trained(own)), default=None)
    causes = []
    if sentences < _FEW_SENTENCES:
        causes.append(f"{sentences:,} sentences a fold (the paper has 20,000)")
    if epochs and epochs < Recipe().epochs:
        causes.append(f"{epochs} of the paper's {Recipe().epochs} epochs")
    if "test_sentences" in runs and runs["test_sentences"].min() < _FEW_TEST_SENTENCES:
        causes.append(f"as few as {runs['test_sentences'].min():.0f} test sentences for some models")
    if causes:
        yield f"This run is too small to conclude from: it has {', '.join(causes)}."


def _one_seed(run: WordOrderRun) -> Iterator[str]:
    trained = {
        model for journal in run.journals.values() for model, own in journal.model_settings().items() if is_trained(own)
    }
    lonely = []
    for model, own in designs(run.journals).items() if trained else ():
        seeds = {(own[fold]["fold"], own[fold]["training seed"]) for fold in run.assessment.folds.get(model, own)}
        if model in trained and len(seeds) == 1 and seeds.pop()[1] != "corpus":
            lonely.append(model)
    if lonely:
        yield (
            f"The results of {some(lonely)} rest on one seed, which all orders share, so another seed may rank the "
            "orders otherwise. Add folds, or run a new folder without --training-seed."
        )


def _search_errors(run: WordOrderRun) -> Iterator[str]:
    runs = run.perplexities
    if "search_error" not in runs:
        return
    for model, own in runs.dropna(subset="search_error").groupby("model", sort=False):
        by_order = own.groupby("order")["search_error"].mean()
        if by_order.max() >= _NOTABLE_SEARCH_ERROR:
            yield (
                f"{model} was searched without guides, as in the paper. Its beam holds less than the gold tree in "
                f"{by_order.min():.1f}% ({by_order.idxmin()}) to {by_order.max():.1f}% ({by_order.idxmax()}) of "
                f"sentences, which can reverse the orders' ranks. {model}-joint is free of that."
            )


def _under_the_oracle(run: WordOrderRun) -> Iterator[str]:
    """A study stops at such a result, but a folder may hold one from a release that did not."""
    if "oracle_distance" in run.perplexities:
        distances = run.perplexities.groupby("model", sort=False)["oracle_distance"].mean()
        for model, distance in distances[distances < -_FAR_UNDER_THE_ORACLE].items():
            yield f"{model} is {-distance:.2f} bits a word under the true grammar, so its results are wrong."


def _lost_parses(run: WordOrderRun) -> Iterator[str]:
    if "kept_share" in run.perplexities:
        for model, share in run.perplexities.groupby("model", sort=False)["kept_share"].min().items():
            if share < _MOST_OF_THE_PARSES:
                yield (
                    f"{model} sums parses that hold as little as {share:.1f}% of the grammar's probability, "
                    "so its perplexities may be loose upper bounds."
                )
