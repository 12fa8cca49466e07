"""Where the bits between orders go.

Each group's bits are divided by the number of test sentences, so the groups' figures add up to a
difference in bits a sentence.
"""

from collections.abc import Iterator, Sequence, Set
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note
from hf_synlm.reporting.tables import TextTable
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.wordorder.results import Language, complete_languages
from hf_synlm.studies.wordorder.words import END_WORD, KeptWords
from hf_synlm.typology.scores import Targets

Grouping = Literal["category", "parent", "depth", "position", "length"]
# Past 10, a group is a range that starts at one of these.
_RANGES = np.array([*range(11), 11, 16, 21, 31, 51, 101])
_CORRELATIONS = ("global", "local", "harmony", "left")


class Explanation(NamedTuple):
    """A difference or a score, split over groups of words. `column` of `frame` holds the parts."""

    frame: pd.DataFrame
    title: str
    column: str = "difference"

    def table(self) -> TextTable:
        frame = self.frame.set_index("group")
        frame.loc["all"] = frame.sum(min_count=1)
        is_bits = self.column == "difference"
        unit = "Bits a sentence" if is_bits else "Points of the score"
        caption = f"{self.title}. {unit}; oracle is the true grammar's share, and excess the rest."
        table = TextTable.of(
            frame.dropna(axis=1, how="all").rename(columns=_heading),
            ".4f" if is_bits else ".1f",
            caption,
        )
        for row, count in zip(table.rows, frame["words"], strict=True):
            row[1] = f"{count:,.0f}"
        return table


def _heading(column: str) -> str:
    return (
        column.partition("_")[0]
        if column.startswith(("oracle", "excess"))
        else column.replace("_", " ")
    )


def explanation(
    folder: str | Path,
    first: str | None,
    second: str | None,
    *,
    model: str | None,
    by: str,
    switch: str | None,
    score: str | None,
) -> Explanation:
    if by not in get_args(Grouping):
        raise InputError(f"words are grouped by {', '.join(get_args(Grouping))}, not by {by!r}")
    if (
        (first is None) != (second is None)
        or (not (first or switch or score))
        or (score and (first or switch))
    ):
        raise InputError("give two orders, or a switch and perhaps two of its values, or a score")
    kept = KeptWords(RunFolder.existing(Path(folder)), model)
    if score:
        return _of_score(kept, kept.model, by, score.lower())
    if switch:
        return _across(kept, kept.model, by, switch, first, second)
    return between_orders(kept, kept.model, by, kept.order(str(first)), kept.order(str(second)))


def _across(
    kept: KeptWords, model: str, by: str, typed: str, first: str | None, second: str | None
) -> Explanation:
    orders = kept.run.orders
    switch = next(
        (known for known in orders.switches if known.name.casefold() == typed.casefold()), None
    )
    if switch is None:
        raise InputError(
            f"unknown switch {typed!r}: choose from {', '.join(known.name for known in orders.switches)}"
        )
    spellings = {value.casefold(): value for value in switch.values}
    values = [spellings.get(value.casefold()) for value in (first, second) if value] or list(
        switch.values
    )
    if len(values) != 2 or None in values:
        raise InputError(f"name two values of {switch.name}, from {', '.join(switch.values)}")
    title = f"{switch.name}={values[1]} minus {switch.name}={values[0]}"
    languages = {
        tuple(orders.setting(order, comp).items()): (order, comp)
        for order in orders.names
        for comp in orders.variants
    }
    pairs = [
        (language, languages[tuple((dict(setting) | {switch.name: str(values[1])}).items())])
        for setting, language in languages.items()
        if dict(setting)[switch.name] == values[0]
    ]
    places = _stored_pairs(kept, model, pairs)
    if not places and switch.in_name:
        places = _following_pairs(
            kept, model, {(one, other) for (one, _), (other, _) in pairs}, title
        )
    return _contrast(kept, model, by, places, title)


def _stored_pairs(
    kept: KeptWords, model: str, pairs: Sequence[tuple[Language, Language]]
) -> list[tuple[Any, Any]]:
    """The pairs of languages in each fold that has the model's words of both."""
    there = set(kept.corpora_of[model])
    folds = sorted({fold for fold, _, _ in there})
    places = [((fold, *one), (fold, *other)) for fold in folds for one, other in pairs]
    return [pair for pair in places if there.issuperset(pair)]


def _following_pairs(
    kept: KeptWords, model: str, pairs: Set[tuple[str, str]], title: str
) -> list[tuple[Any, Any]]:
    """The pairs of orders as `--comp follows` trains them, for a run in which they share no comp."""
    orders = kept.run.orders
    comps = {order: orders.variant(None, order) for order in orders.names}
    languages = [
        ((one, comps[one]), (other, comps[other]))
        for one, other in sorted(pairs)
        if {one, other} <= {*comps}
    ]
    if places := _stored_pairs(kept, model, languages):
        note(
            f"{model}: the two sides of {title} also differ in {some(switch.name for switch in orders.unnamed)}"
        )
    return places


def between_orders(kept: KeptWords, model: str, by: str, first: str, second: str) -> Explanation:
    """Over the folds and comps that both orders have. A reference order has no comp, and so serves each."""
    there, title = kept.corpora_of[model], f"{second} minus {first}"
    ones, others = ([place for place in there if place[1] == order] for order in (first, second))
    places = [
        (one, other)
        for one in ones
        for other in others
        if one[0] == other[0] and len({one[2], other[2]} - {"-"}) < 2
    ]
    if places and len({place for pair in places for place in pair}) < len({*ones, *others}):
        note(f"{model}: the folds and comps that only one of {first} and {second} has are left out")
    return _contrast(
        kept, model, by, places or _following_pairs(kept, model, {(first, second)}, title), title
    )


def _contrast(
    kept: KeptWords, model: str, by: str, pairs: Sequence[tuple[Any, Any]], title: str
) -> Explanation:
    usable = [
        pair for pair in pairs if not any((model, *place[:2]) in kept.left_out for place in pair)
    ]
    if len(usable) < len(pairs):
        note(
            f"{model}: {len(pairs) - len(usable)} of the {len(pairs)} pairs of corpora are left out, as a run diverged"
        )
    if not (pairs := usable):
        raise error_at(
            kept.folder.path,
            None,
            f"{model} has no fold and comp with the words of both sides of {title}",
        )
    first, second = (
        _mean(_totals(kept, model, place, by) for place in side)
        for side in zip(*pairs, strict=True)
    )
    first, second = first.align(second, fill_value=0)
    frame = pd.DataFrame(
        {
            "words": (first["words"] + second["words"]) / 2,
            "bits_a": first["bits"],
            "bits_b": second["bits"],
        }
    )
    parts = _with_excess(
        "difference", second["bits"] - first["bits"], second["oracle"] - first["oracle"]
    )
    return Explanation(_named(frame.join(parts), by), f"{_labelled(kept, model)}, {title}, by {by}")


def _of_score(kept: KeptWords, model: str, by: str, metric: str) -> Explanation:
    """A correlation is a weighted sum of the orders' bits once their spread is fixed, and so a sum over groups."""
    orders, targets = kept.run.orders, Targets.of(kept.run.orders, kept.run.votes)
    if metric not in _CORRELATIONS or metric not in targets.values:
        why = targets.omitted.get(metric, f"choose from {', '.join(_CORRELATIONS)}")
        raise InputError(f"the score {metric} cannot be split: {why}")
    [target], [blocks], there = (
        targets.values[metric],
        targets.groups(metric),
        set(kept.corpora_of[model]),
    )
    complete = {
        fold: sorted(
            complete_languages(orders, {(order, comp) for at, order, comp in there if at == fold})
        )
        for fold in sorted({fold for fold, _, _ in there})
    }
    if not (whole := {fold: languages for fold, languages in complete.items() if languages}):
        raise error_at(
            kept.folder.path,
            None,
            f"{model} has no fold with the words of every order, which a score needs",
        )

    def of_fold(fold: int) -> pd.DataFrame:
        is_scored = np.array([(model, fold, order) not in kept.left_out for order in orders.names])
        if not is_scored.all():
            note(
                f"{model}: the orders whose runs diverged are left out of their folds, as they are of its scores"
            )
        totals = [
            _mean(
                _totals(kept, model, (fold, order, comp), by)
                for name, comp in whole[fold]
                if name == order
            )
            for order in compress(orders.names, is_scored)
        ]
        bits, weights = np.array([total["bits"].sum() for total in totals]), np.zeros(len(totals))
        for block in np.unique(blocks):
            inside = blocks[is_scored] == block
            common, cost = (
                values[inside] - values[inside].mean() for values in (target[is_scored], bits)
            )
            weights[inside] = (
                -100 * common / np.sqrt(common @ common * (cost @ cost)) / (blocks.max() + 1)
            )
        shares = _mean(
            total * weight * len(totals) for total, weight in zip(totals, weights, strict=True)
        )
        return shares.assign(words=_mean(iter(totals))["words"])

    shares = _mean(map(of_fold, whole))
    frame = shares[["words"]].join(_with_excess("score", shares["bits"], shares["oracle"]))
    return Explanation(
        _named(frame, by),
        f"{_labelled(kept, model)}, the {metric} score, by {by}",
        "score",
    )


def _labelled(kept: KeptWords, model: str) -> str:
    return model + " (looks ahead)" * kept.looks_ahead(model)


def _with_excess(name: str, whole: pd.Series, oracle: pd.Series) -> pd.DataFrame:
    oracle = oracle if oracle.notna().all() else oracle * np.nan
    return pd.DataFrame({name: whole, f"oracle_{name}": oracle, f"excess_{name}": whole - oracle})


def _totals(kept: KeptWords, model: str, place: tuple[int, str, str], by: str) -> pd.DataFrame:
    """Return each group's words in one corpus, and its bits a test sentence."""
    source = {"position": "token_id", "length": "sentence_id"}.get(by, by)
    numbering = ["word_id"] if by == "length" else []
    rows = kept.read(
        model, place, list(dict.fromkeys([source, "sentence_id", "oracle", *numbering]))
    )
    sentences, values = rows["sentence_id"].to_numpy(), rows[source]
    is_end = np.append(np.diff(sentences) > 0, True)
    if (
        by == "length"
    ):  # before any word is dropped, so that a sentence is in one group in every language
        values = np.diff(rows["word_id"].to_numpy()[is_end], prepend=0)[sentences - 1] - 1
    if by not in ("category", "parent"):
        ranges = _RANGES[np.searchsorted(_RANGES, values, "right") - 1]
        values = ranges if by == "length" else np.where(is_end, -1, ranges)
    codes, groups = pd.factorize(values)
    bits = np.bincount(codes, rows["surprisal"]) / is_end.sum()
    oracle = np.bincount(codes, rows["oracle"]) / is_end.sum()
    return pd.DataFrame({"words": np.bincount(codes), "bits": bits, "oracle": oracle}, groups)


def _mean(frames: Iterator[pd.DataFrame]) -> pd.DataFrame:
    """One frame at a time. A group that a corpus lacks has no bits in it."""
    total, count = next(frames), 1
    for frame in frames:
        total, count = pd.DataFrame.add(*total.align(frame, fill_value=0)), count + 1
    return total / count


def _named(frame: pd.DataFrame, by: str) -> pd.DataFrame:
    """Categories come largest change first, and numbers in order."""
    if by in ("category", "parent"):
        frame = frame.sort_index().sort_values(
            frame.columns[-3], key=abs, ascending=False, kind="stable"
        )
    else:
        ends = dict(zip(_RANGES.tolist(), [*(_RANGES[1:] - 1).tolist(), None], strict=True))
        names = {
            start: str(start) if end == start else f"{start}–{end}" if end else f"{start}+"
            for start, end in ends.items()
        }
        frame = frame.sort_index(key=lambda starts: starts % (_RANGES[-1] + 2)).rename(
            index=names | {-1: END_WORD}
        )
    return frame.rename_axis("group").reset_index()
