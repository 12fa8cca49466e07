"""Splitting a difference between orders over groups of words, for `synlm explain`.

Each group's bits are divided by the number of test sentences, so the groups' figures add up to a
difference in bits per sentence. A `Place` names one corpus by its fold, its order and its comp.
The comp is L or R for the place of the complementiser, which a name such as `LRRRRL` leaves out.
For any grammar, `Orders` calls that part of a language its variant. The oracle is the true grammar.
"""

from collections.abc import Iterable, Sequence, Set
from itertools import compress, pairwise, product
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats, Ints
from hf_synlm.grammar.switches import NO_VARIANT, Orders, Switch
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note
from hf_synlm.reporting.tables import TextTable
from hf_synlm.studies.comparison.files import Place
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.wordorder.results import Language, complete_languages
from hf_synlm.studies.wordorder.word_table import END_WORD
from hf_synlm.studies.wordorder.words import KeptWords
from hf_synlm.typology.scores import FEWEST_POINTS, Targets

# A word is grouped by its part of speech, its parent's label, its depth in the tree, its position
# in the sentence, or the sentence's length.
Grouping = Literal["category", "parent", "depth", "position", "length"]
# The two corpora of one comparison. Differences are the second minus the first.
Pair = tuple[Place, Place]
# Words that are grouped by a number fall into the ranges that start at these.
_RANGES = np.array([*range(11), 11, 16, 21, 31, 51, 101])
_END_GROUP = -1  # the group of the sentences' ends
_BY_LABEL = ("category", "parent")
# Only the scores that are correlations can be split.
_CORRELATIONS = ("global", "local", "harmony", "left")
# Words' bits are stored as float32, so equal costs may differ by this share of their size.
_ROUNDING = float(np.finfo(np.float32).eps)


class Explanation(NamedTuple):
    """A difference or a score, split over groups of words.

    Attributes:
        frame: A row for each group.
        title: What was split, and how.
        column: The column of `frame` that holds the parts: `difference` or `score`.
    """

    frame: pd.DataFrame
    title: str
    column: str = "difference"

    def table(self) -> TextTable:
        """Return the table to print, which ends with a row of totals."""
        frame = self.frame.set_index("group")
        totals = frame.sum(min_count=1).to_frame("all").T.rename_axis("group")
        frame = pd.concat([frame, totals])  # a grammar may have a category called `all` too
        is_bits = self.column == "difference"
        unit = "bits per sentence" if is_bits else "points of the score"
        caption = (
            f"{self.title}. The numbers are in {unit}. The column oracle gives the same part under "
            "the true grammar, and excess gives the rest."
        )
        if is_bits:
            caption += " The column bits a is for the side that is subtracted, and b for the other."
        shown = frame.dropna(axis=1, how="all").rename(columns=_heading)
        table = TextTable.of(shown, ".4f" if is_bits else ".1f", caption)
        for row, count in zip(table.rows, frame["words"], strict=True):
            row[1] = f"{count:,.0f}"  # the column `words` needs no decimals
        return table


def _heading(column: str) -> str:
    if column.startswith(("oracle", "excess")):
        return column.partition("_")[0]
    return column.replace("_", " ")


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
    """Check what the user asks to have explained, and split it.

    Args:
        folder: A run of the word-order study that kept its words.
        first: An order, or a value of `switch`.
        second: Another order or value, from whose bits the first's are subtracted.
        model: The model. It may be None if only one has words.
        by: One of the names in `Grouping`.
        switch: A switch whose values are compared, in place of two orders.
        score: A typology score to split, in place of a difference.

    Returns:
        Each group's part.
    """
    if by not in get_args(Grouping):
        raise InputError(f"words are grouped by {', '.join(get_args(Grouping))}, not by {by!r}")
    is_half_a_pair = (first is None) != (second is None)
    asks_for_difference = bool(first or switch)
    if is_half_a_pair or asks_for_difference == bool(score):
        raise InputError(
            "give two orders, or a switch and perhaps two of its values, or a score; the run's "
            "report.html already compares each model's hardest order with its easiest"
        )
    kept = KeptWords(RunFolder.existing(Path(folder)), model)
    if score:
        return _of_score(kept, kept.model, by, score.lower())
    if switch:
        values = [value for value in (first, second) if value]
        return _of_switch(kept, kept.model, by, switch, values)
    return between_orders(kept, kept.model, by, kept.order(str(first)), kept.order(str(second)))


def _of_switch(
    kept: KeptWords, model: str, by: str, switch_name: str, typed_values: list[str]
) -> Explanation:
    """Split the mean difference between all pairs of languages that differ only in one switch."""
    orders = kept.run.orders
    switch = _switch_named(orders, switch_name)
    first, second = _two_values(switch, typed_values)
    title = f"{switch.name}={second} minus {switch.name}={first}"
    # A language is an order and a comp. Its setting maps the name of every switch to a value.
    settings = {
        language: orders.setting(*language) for language in product(orders.names, orders.variants)
    }
    language_of = {tuple(setting.items()): language for language, setting in settings.items()}
    language_pairs = []
    for items, language in language_of.items():
        setting = dict(items)
        if setting[switch.name] == first:
            setting[switch.name] = second
            language_pairs.append((language, language_of[tuple(setting.items())]))
    pairs = _stored_pairs(kept, model, language_pairs)
    if not pairs and switch.in_name:  # the switch is part of the orders' names
        of_orders = {(one, other) for (one, _), (other, _) in language_pairs}
        pairs = _default_comp_pairs(kept, model, of_orders, title)
    return _contrast(kept, model, by, pairs, title)


def _switch_named(orders: Orders, typed: str) -> Switch:
    for switch in orders.switches:
        if switch.name.casefold() == typed.casefold():
            return switch
    names = ", ".join(switch.name for switch in orders.switches)
    raise InputError(f"unknown switch {typed!r}: choose from {names}")


def _two_values(switch: Switch, typed: list[str]) -> list[str]:
    """Return the two values that the user typed, or else the switch's only two."""
    spellings = {value.casefold(): value for value in switch.values}
    values = [spellings.get(value.casefold(), "") for value in typed] or list(switch.values)
    if len(values) != 2 or not all(values):
        raise InputError(f"name two values of {switch.name}, from {', '.join(switch.values)}")
    return values


def _stored_pairs(
    kept: KeptWords, model: str, languages: Sequence[tuple[Language, Language]]
) -> list[Pair]:
    """Return the pairs of languages in each fold that has the model's words of both."""
    stored = set(kept.corpora_of[model])
    folds = sorted({place.fold for place in stored})
    pairs = [(Place(fold, *one), Place(fold, *other)) for fold in folds for one, other in languages]
    return [pair for pair in pairs if stored.issuperset(pair)]


def _default_comp_pairs(
    kept: KeptWords, model: str, of_orders: Set[tuple[str, str]], title: str
) -> list[Pair]:
    """Pair orders that share no comp, each with its own default comp.

    A run with `--comp follows` has only those: the comp copies one of the order's other switches.
    """
    orders = kept.run.orders
    comps = {order: orders.variant(None, order) for order in orders.names}
    languages = [
        ((one, comps[one]), (other, comps[other]))
        for one, other in sorted(of_orders)
        if one in comps and other in comps
    ]
    pairs = _stored_pairs(kept, model, languages)
    if pairs:
        unnamed = some(switch.name for switch in orders.of_variant)
        note(
            f"{model}: the two sides of {title} also differ in {unnamed}, so the difference "
            "includes that effect. To leave it out, run the study with --comp both"
        )
    return pairs


def between_orders(kept: KeptWords, model: str, by: str, first: str, second: str) -> Explanation:
    """Split the difference between two orders, over the folds and comps that both have.

    Args:
        kept: The run's words.
        model: One of the models that have words.
        by: One of the names in `Grouping`.
        first: An order, as the run spells it.
        second: The order from whose bits the first's are subtracted.

    Returns:
        Each group's part of the difference.
    """
    title = f"{second} minus {first}"
    ones = [place for place in kept.corpora_of[model] if place.order == first]
    others = [place for place in kept.corpora_of[model] if place.order == second]
    pairs = [(one, other) for one, other in product(ones, others) if _are_comparable(one, other)]
    paired = {place for pair in pairs for place in pair}
    if not pairs:
        pairs = _default_comp_pairs(kept, model, {(first, second)}, title)
    elif len(paired) < len({*ones, *others}):
        note(f"{model}: the folds and comps that only one of {first} and {second} has are left out")
    return _contrast(kept, model, by, pairs, title)


def _are_comparable(one: Place, other: Place) -> bool:
    """Return whether two corpora share their fold and comp."""
    # A treebank's own order has no comp, which is written NO_VARIANT, and so goes with any.
    comps_agree = one.comp == other.comp or NO_VARIANT in (one.comp, other.comp)
    return one.fold == other.fold and comps_agree


def _contrast(kept: KeptWords, model: str, by: str, pairs: list[Pair], title: str) -> Explanation:
    """Split the mean difference between the two sides of some pairs of corpora."""

    def has_diverged(pair: Pair) -> bool:
        return any(kept.is_left_out(model, place.fold, place.order) for place in pair)

    usable = [pair for pair in pairs if not has_diverged(pair)]
    if len(usable) < len(pairs):
        share = f"{len(pairs) - len(usable)} of the {len(pairs)} pairs of corpora"
        note(f"{model}: {share} are left out, as a run diverged")
    if not usable:
        cause = f"{model} has no fold and comp with the words of both sides of {title}"
        raise error_at(kept.folder.path, None, cause)
    first = _mean(_totals(kept, model, place, by) for place, _ in usable)
    second = _mean(_totals(kept, model, place, by) for _, place in usable)
    first, second = first.align(second, fill_value=0)
    words = (first["words"] + second["words"]) / 2
    frame = pd.DataFrame({"words": words, "bits_a": first["bits"], "bits_b": second["bits"]})
    frame = frame.join(_with_excess("difference", second - first))
    heading = f"{_labelled(kept, model)}, {title}, by {by}"
    return Explanation(_named(frame, by, "difference"), heading)


def _of_score(kept: KeptWords, model: str, by: str, metric: str) -> Explanation:
    """Split a typology score over groups of words.

    Once the spread of the orders' bits is taken as given, a correlation is a weighted sum of those
    bits. Each order's bits are a sum over the groups, and so the score is one too.
    """
    # The votes say which orders real languages have. Scores average over any switch that they lack,
    # so `scored_as` may map several of the run's orders to one of `orders`.
    orders, votes, scored_as = kept.run.votes.on_known_switches(kept.run.orders)
    targets = Targets.of(orders, votes)
    if metric not in _CORRELATIONS or metric not in targets.values:
        why = targets.omitted.get(metric, f"choose from {', '.join(_CORRELATIONS)}")
        raise InputError(f"the score {metric} cannot be split: {why}")
    if kept.run.unit == "paper":  # the run's own scores compare perplexities
        note(
            "only a score of bits per sentence can be split, so the parts do not add up to this "
            "run's own score, which is in the paper's unit"
        )
    # The correlation is computed within each block of orders. Only `local` has several blocks.
    # Both arrays come as [1, orders].
    [target] = targets.values[metric]
    [blocks] = targets.groups(metric)
    whole_folds = _whole_folds(kept, model)

    def of_fold(fold: int) -> pd.DataFrame:
        corpora = whole_folds[fold]
        diverged = [place for place in corpora if kept.is_left_out(model, fold, place.order)]
        is_scored = ~np.isin(orders.names, [scored_as[place.order] for place in diverged])
        if not is_scored.all():
            note(
                f"{model}: the orders whose runs diverged are left out of their folds, as they "
                "are of its scores"
            )
        block_count = blocks.max() + 1  # the score is the mean over the blocks
        if np.bincount(blocks[is_scored], minlength=block_count).min() < FEWEST_POINTS:
            cause = f"too few orders of {model} are left to compare in fold {fold}"
            raise InputError(f"the score {metric} cannot be split: {cause}")
        totals = []
        for order in compress(orders.names, is_scored):
            places = [place for place in corpora if scored_as[place.order] == order]
            totals.append(_mean(_totals(kept, model, place, by) for place in places))
        bits = np.array([total["bits"].sum() for total in totals])
        if _has_constant_block(bits, blocks[is_scored]):
            cause = f"{model} gives the same cost to all the orders that it compares in fold {fold}"
            raise InputError(f"the score {metric} cannot be split: {cause}")
        weights = _score_weights(bits, target[is_scored], blocks[is_scored]) / block_count
        weighted = (total * weight for total, weight in zip(totals, weights, strict=True))
        shares = _mean(weighted) * len(totals)  # their sum
        return shares.assign(words=_mean(totals)["words"])

    shares = _mean(map(of_fold, whole_folds))
    frame = shares[["words"]].join(_with_excess("score", shares))
    heading = f"{_labelled(kept, model)}, the {metric} score, by {by}"
    return Explanation(_named(frame, by, "score"), heading, "score")


def _whole_folds(kept: KeptWords, model: str) -> dict[int, list[Place]]:
    """Return the corpora to score, for each fold that has the model's words of every order.

    As in the run's own scores, a fold is left out unless it has the same comps as the fullest.
    """
    stored = kept.corpora_of[model]
    complete = {}
    for fold in sorted({place.fold for place in stored}):
        present = {(place.order, place.comp) for place in stored if place.fold == fold}
        complete[fold] = sorted(complete_languages(kept.run.orders, present))
    fullest = max(complete.values(), key=len)
    if not fullest:
        cause = f"{model} has no fold with the words of every order, which a score needs"
        raise error_at(kept.folder.path, None, cause)
    folds = [fold for fold in complete if complete[fold] == fullest]
    return {fold: [Place(fold, *language) for language in fullest] for fold in folds}


def _has_constant_block(bits: Floats, blocks: Ints) -> bool:
    """Return whether all the orders of some block cost the same, so that it has no correlation."""
    ranges = [np.ptp(bits[blocks == block]) for block in np.unique(blocks)]
    return bool(min(ranges, default=0) <= _ROUNDING * bits.max(initial=0))


def _score_weights(bits: Floats, target: Floats, blocks: Ints) -> Floats:
    """Return weights that turn a block's bits into -100 times Pearson's r with the target.

    That is how a score is defined: it is positive if orders with a higher target cost less.

    Args:
        bits: [orders] each order's cost.
        target: [orders] what the costs are correlated with, such as each order's frequency.
        blocks: [orders] the block of each order. Each block has a correlation of its own.

    Returns:
        [orders] weights.
    """
    weights = np.zeros(len(bits))
    for block in np.unique(blocks):
        inside = blocks == block
        centred_target = target[inside] - target[inside].mean()
        centred_bits = bits[inside] - bits[inside].mean()
        spread = np.sqrt((centred_target @ centred_target) * (centred_bits @ centred_bits))
        weights[inside] = -100 * centred_target / spread
    return weights


def _labelled(kept: KeptWords, model: str) -> str:
    """Return the model's name, with a mark if a word's bits depend on later words too."""
    return f"{model} (looks ahead)" if kept.looks_ahead(model) else model


def _with_excess(name: str, parts: pd.DataFrame) -> pd.DataFrame:
    """Return the model's parts under `name`, the true grammar's, and the excess over those."""
    whole, oracle = parts["bits"], parts["oracle"]
    # Without a true grammar the oracle is NaN, but aligning frames may have put 0 in some groups.
    if oracle.isna().any():
        oracle = oracle * np.nan
    return pd.DataFrame({name: whole, f"oracle_{name}": oracle, f"excess_{name}": whole - oracle})


def _totals(kept: KeptWords, model: str, place: Place, by: str) -> pd.DataFrame:
    """Return each group's `words` in one corpus, and its `bits` and `oracle` per test sentence."""
    # The table has a row for each word, and one for each sentence's end. Its ids start from 1.
    # `token_id` counts within a sentence, and `word_id` through the whole corpus.
    column = {"position": "token_id", "length": "word_id"}.get(by, by)
    rows = kept.read(model, place, [column, "sentence_id", "oracle"])
    sentences = rows["sentence_id"].to_numpy()
    is_end = np.append(np.diff(sentences) > 0, True)
    values = rows[column]
    if by == "length":
        # The word ids of two ends give a sentence's length. They also count the words that a switch
        # drops from this language, so a sentence is in the same group in every language.
        lengths = np.diff(values.to_numpy()[is_end], prepend=0) - 1
        values = _range_starts(lengths[sentences - 1])
    elif by not in _BY_LABEL:
        values = np.where(is_end, _END_GROUP, _range_starts(values))
    codes, groups = pd.factorize(values)
    bits = np.bincount(codes, rows["surprisal"]) / is_end.sum()
    oracle = np.bincount(codes, rows["oracle"]) / is_end.sum()
    return pd.DataFrame({"words": np.bincount(codes), "bits": bits, "oracle": oracle}, groups)


def _range_starts(numbers: Ints) -> Ints:
    return _RANGES[np.searchsorted(_RANGES, numbers, "right") - 1]


def _mean(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Average frames, holding one at a time. A group that a corpus lacks counts as 0 there."""
    remaining = iter(frames)
    total = next(remaining)
    count = 1
    for frame in remaining:
        total, aligned = total.align(frame, fill_value=0)
        total = total + aligned
        count += 1
    return total / count


def _named(frame: pd.DataFrame, by: str, column: str) -> pd.DataFrame:
    """Sort and name the groups. Labels come with the largest part first, and numbers in order."""
    if by in _BY_LABEL:
        frame = frame.sort_index().sort_values(column, key=abs, ascending=False, kind="stable")
    else:
        names = _range_names()
        frame = frame.loc[[group for group in names if group in frame.index]].rename(index=names)
    return frame.rename_axis("group").reset_index()


def _range_names() -> dict[int, str]:
    """Return the name of each numbered group, such as `3`, `11–15` or `101+`, in table order."""
    starts = _RANGES.tolist()
    names = {}
    for start, following in pairwise(starts):
        names[start] = str(start) if following == start + 1 else f"{start}–{following - 1}"
    return names | {starts[-1]: f"{starts[-1]}+", _END_GROUP: END_WORD}
