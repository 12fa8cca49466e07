"""The sentences that open the report on many languages. Each says what was compared with what.

A grammar here is a fixed way to order a treebank's words. The fitted one is nearest to the
language's own order. Its rivals are the random grammars, and it beats those that cost more.

For each measure, `ranks` has a row for each language, with the number of `rivals` and how many the
fitted grammar has `beaten`. `attested_beaten` and `reversed_beaten` count the same for those
orders, and are missing where they have no result. `overall` has one row, whose `wins` are the
languages in which the fitted grammar beats all. Its `beaten` and `rivals` compare mean ranks.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from hf_synlm.intervals import p_phrase
from hf_synlm.io.errors import some
from hf_synlm.studies.languages.results import LENGTH, LanguagesRun
from hf_synlm.studies.study import counted

_MOST_NAMED_LANGUAGES = 6


def measure_name(measure: str) -> str:
    """Return a measure's name in a report: a model's name, or `dependency length`."""
    return "dependency length" if measure == LENGTH else measure


def findings(run: LanguagesRun) -> list[str]:
    """Return the findings of a `run`, for one measure after another."""
    sentences = []
    for overall in run.overall.itertuples():
        ranks = run.ranks[run.ranks["measure"] == overall.measure].set_index("language")
        sentences += [*_fitted(overall, ranks), *_attested(ranks)]
        if overall.measure != LENGTH:  # a mirror image has the same lengths
            sentences += [*_reversed(ranks), *_context(run, overall.measure)]
    return sentences


def _fitted(overall: Any, ranks: pd.DataFrame) -> Iterator[str]:
    """Say how the fitted grammar did. `overall` is one measure's row of that table."""
    is_length = overall.measure == LENGTH
    claim = "has shorter dependencies" if is_length else f"is easier for {overall.measure}"
    rivals, test = "all its random grammars", ""
    if ranks["rivals"].nunique() == 1:
        rivals = f"all {ranks['rivals'].max()} random ones"
        if overall.wins:  # each of those languages has the lowest p-value that is possible
            test = f" ({p_phrase(ranks['p_value'].min())} in each such language)"
    languages = f"{overall.wins} of {counted(overall.languages, 'language')}"
    yield f"In {languages}, the fitted grammar {claim} than {rivals}{test}."
    if overall.languages > 1:
        test = p_phrase(overall.p_value)
        if overall.beaten == overall.rivals:  # only more rivals could lower the p-value
            test += f", the least that {overall.rivals} allow"
        beaten = f"{overall.beaten} of {overall.rivals}"
        yield f"By its mean rank over all languages it beats {beaten} ({test})."


def _attested(ranks: pd.DataFrame) -> Iterator[str]:
    """Say how the attested order did, which is the one that the treebank really has."""
    ranks = ranks.dropna(subset="attested_beaten")
    if ranks.empty:
        return
    yield f"The attested order, which is not tested, beats {_beaten(ranks, 'attested_beaten')}."
    fitted_wins = ranks["beaten"] == ranks["rivals"]
    only_fitted = ranks.index[fitted_wins & (ranks["attested_beaten"] < ranks["rivals"])]
    if len(only_fitted):
        yield (
            f"So in {some(only_fitted)} the result holds for the fitted grammar, and not for the "
            "order that the language really has."
        )


def _reversed(ranks: pd.DataFrame) -> Iterator[str]:
    ranks = ranks.dropna(subset="reversed_beaten")
    if ranks.empty:
        return
    yield f"The fitted grammar's mirror image, reversed, beats {_beaten(ranks, 'reversed_beaten')}."
    both_win = ranks[["beaten", "reversed_beaten"]].eq(ranks["rivals"], axis=0).all(axis=1)
    if both_win.any():
        yield (
            "Where both beat all, the result shows which words are best kept near each other, "
            "and not which of them should come first."
        )


def _beaten(ranks: pd.DataFrame, column: str) -> str:
    """Say how many random grammars an order beats: by language, or in sum if those are many."""
    wins = int((ranks[column] == ranks["rivals"]).sum())
    if wins == len(ranks):
        return "all of them" if len(ranks) == 1 else "all of them in every language"
    if len(ranks) > _MOST_NAMED_LANGUAGES:
        median = ranks[column].median()
        return f"all of them in {wins} of {len(ranks)} languages, and {median:g} in the median one"
    return ", ".join(
        f"{beaten} of {rivals} in {language}"
        for language, beaten, rivals in ranks[[column, "rivals"]].itertuples()
    )


def _context(run: LanguagesRun, model: str) -> Iterator[str]:
    """Say how many words back an n-gram `model` sees. Over subwords, that may be less than one."""
    if model not in run.contexts:
        return
    words = run.contexts[model].dropna()
    fewest, most = f"{words.min():.1f}", f"{words.max():.1f}"
    span = fewest if fewest == most else f"{fewest} to {most}"
    yield f"The context of {model} is {span} words on average."
    short = words.index[words < 1]
    if len(short) and run.description["settings"]["tokenizer"] != "word":
        yield (
            f"In {some(short)} it often does not reach the word before, so it says little of word "
            "order there. --forms lemma and --forms upos take the spelling out."
        )
