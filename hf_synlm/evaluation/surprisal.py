"""The surprisal of each token, word, region or sentence of a user's stimuli, under any `LanguageModel`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, offsets_of
from hf_synlm.data.joining import SPACELESS
from hf_synlm.data.preparation import Preparation
from hf_synlm.data.texts import Spans, Text, Texts
from hf_synlm.evaluation.stimuli import Stimuli, Unit
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.scores import Scores, Tokens

_EXPLAINED = 10
_LETTERS_IN_SPACELESS_WORD = 5


@dataclass(frozen=True)
class ScoredText:
    """One sentence. `values` has, by column, a number for each of its units and then for its end. NaN is no value.

    The units are its words, its cells, or the model's tokens. Tokens also have `names`, `spans` and the `words` that
    they belong to. `unknown` marks the words that the model does not know.
    """

    text: Text
    values: dict[str, Floats]
    unknown: Bools
    names: Sequence[str] = ()
    spans: Sequence[tuple[int, int]] = ()
    words: Sequence[int] = ()


def score_stimuli(
    stimuli: Stimuli,
    model: LanguageModel,
    method: Method,
    by: Unit,
    *,
    prompt: str = "",
    guide: object = None,
    context_words: int | None = None,
) -> list[ScoredText]:
    """Each sentence of the stimuli, in their order. An empty one has no values."""
    if by == "sentence" and method.measures:
        raise InputError("--measures are of tokens, words and regions, and cannot go with --by sentence")
    texts = stimuli.texts(model.word_spans)
    everything = list(range(len(texts)))
    stories = [[number for number in story if texts[number].words] for story in stimuli.stories or [everything]]
    order = list(chain(*stories))
    story_offsets = offsets_of([len(story) for story in stories if story]) if stimuli.stories else None
    read = [texts[number] for number in order]
    trees = None if stimuli.trees is None else stimuli.trees.take(np.array(order))
    if prompt.strip():
        if guide is not None or (trees is not None and "search" in model.abilities):
            raise InputError("trees are of whole sentences, so a syntactic model takes no --prompt with them")
        opening = Text.of_cells([prompt.strip() if stimuli.separator is None else prompt], split=model.word_spans)
        has_context = story_offsets is not None and "context" in model.abilities
        for place in story_offsets[:-1] if has_context else range(len(read)):  # type: ignore[index]
            read[place] = read[place].after(opening, stimuli.separator)
        trees = None
    scored = Texts(read, trees, stories=story_offsets, separator=stimuli.separator, guide=guide)
    method = replace(method, word_ends=method.word_ends and by != "token")
    if context_words is None:
        scores = model.score(scored, method)
    else:
        from hf_synlm.evaluation.limited_context import limited_scores

        scores = limited_scores(model, scored, method, context_words)
    require_numbers(scores, model)
    found = dict(zip(order, _by_unit(scored, scores, [texts[number] for number in order], model, by), strict=True))
    _note_doubts(model, method, scored, scores, order, by)
    return [found.get(number) or ScoredText(text, {}, np.zeros(0, bool)) for number, text in enumerate(texts)]


def require_numbers(scores: Scores, model: LanguageModel) -> None:
    if np.isnan(np.delete(scores.nats, scores.ends)).any():
        raise InputError(f"{model.name} gives no numbers: its weights are damaged, or overflow in this --dtype")


def unknown_words(texts: Texts, scores: Scores) -> Bools:
    """For each word of the texts, whether the model reads all or part of it as its unknown token."""
    counts = scores.sum_spans(texts.words, np.insert(scores.tokens.unknown, scores.tokens.spans.offsets[1:], False))
    return np.delete(counts, _ends(texts.words)) > 0


def note_unknown(model: LanguageModel, method: Method, unknown: Sequence[str], total: int) -> None:
    """Say how many of `total` words the model does not know, and whether preparing them would help."""
    if not unknown:
        return
    kinds, advice, preparation = list(dict.fromkeys(unknown)), "", model.preparation(method)
    helped = replace(method, preparation=Preparation(tokenize=True, lowercase=True))
    if not (preparation.tokenize and preparation.lowercase):
        known = set(kinds) - model.unknown_among(kinds, helped)
        if count := sum(word in known for word in unknown):
            advice = f"; with --tokenize and --lowercase it would know {count:,} of them"
    note(f"{model.name} does not know {len(unknown):,} of {total:,} words: {some(map(repr, kinds))}{advice}")


def _ends(spans: Spans) -> Ints:
    """The place of each text's end among the sums of these spans."""
    return spans.offsets[1:] + np.arange(len(spans.offsets) - 1)


def _by_unit(read: Texts, scores: Scores, typed: list[Text], model: LanguageModel, by: Unit) -> list[ScoredText]:
    """`typed` are the texts without their prompts, whose units are left out."""
    unknown = np.split(unknown_words(read, scores), read.words.offsets[1:-1])
    if by == "token":
        columns, offsets = {model.quantity: scores.bits, **scores.measures}, scores.offsets
        missing = scores.given
    else:
        spans = read.cells if by == "region" else read.words
        columns = {model.quantity: scores.sum_spans(spans)}
        columns |= {name: scores.measure_of_spans(name, spans) for name in scores.measures}
        offsets = np.append(0, _ends(spans) + 1)
        # A first word with nothing before it has no surprisal. A sum over more words counts its later tokens.
        missing = scores.owners(spans)[scores.given]
        word_counts = np.bincount(scores.owners(spans)[np.unique(scores.owners(read.words), return_index=True)[1]])
        missing = missing[(word_counts[missing] == 1) & (by != "sentence")]
    for values in columns.values():
        values[missing] = np.nan
    found = []
    names, words = (scores.tokens.names(), scores.owners(read.words)) if by == "token" else ([], scores.offsets)
    for number, (text, prompted) in enumerate(zip(typed, read.sentences, strict=True)):
        start, stop = offsets[number : number + 2]
        given_words = len(prompted.words) - len(text.words)
        scored = ScoredText(text, {}, unknown[number][given_words:])
        if by == "token":
            first_word = read.words.offsets[number] + number + given_words
            start += np.searchsorted(words[start:stop], first_word)
            shift = len(prompted.string) - len(text.string)
            tokens = slice(start - number, stop - number - 1)
            scored = _with_tokens(scored, scores.tokens, names, tokens, shift, words[start : stop - 1] - first_word)
        else:
            start += len(prompted.cells) - len(text.cells) if by == "region" else given_words
        if np.isinf(columns[model.quantity][offsets[number] : start]).any():
            raise InputError(f"the prompt has no probability under {model.name}: no sentence starts with it")
        scored.values.update({name: values[start:stop] for name, values in columns.items()})
        found.append(scored)
    return found


def _with_tokens(
    scored: ScoredText, tokens: Tokens, names: list[str], kept: slice, shift: int, words: Ints
) -> ScoredText:
    starts, ends = (np.maximum(edge[kept] - shift, 0).tolist() for edge in (tokens.spans.starts, tokens.spans.ends))
    return replace(scored, names=names[kept], spans=list(zip(starts, ends, strict=True)), words=words.tolist())


def _note_doubts(
    model: LanguageModel, method: Method, texts: Texts, scores: Scores, order: list[int], by: Unit
) -> None:
    words = list(chain.from_iterable(text.words for text in texts.sentences))
    note_unknown(model, method, [words[place] for place in np.flatnonzero(unknown_words(texts, scores))], len(words))

    bits = np.split(scores.sum_spans(texts.words), _ends(texts.words)[:-1] + 1)
    infinite = [place for place, values in enumerate(bits) if np.isinf(values).any()]
    for place in infinite[:_EXPLAINED]:
        cause = model.why_impossible(texts.sentences[place].words, int(np.isinf(bits[place]).argmax()))
        note(f"sentence {order[place] + 1} {cause}")
    if infinite[_EXPLAINED:]:
        note(f"{len(infinite) - _EXPLAINED:,} more sentences have an infinite surprisal")

    if by in ("word", "region"):
        spans = texts.cells if by == "region" else texts.words
        tokens = np.delete(scores.sum_spans(spans, np.ones(len(scores.nats))), _ends(spans))
        if len(free := np.flatnonzero((tokens == 0) & (spans.ends > spans.starts))):
            strings = [texts.sentences[spans.texts[at]].string[spans.starts[at] : spans.ends[at]] for at in free]
            cause = "a token runs on into the next, which gets its bits"
            cause = "it was trained without punctuation" if model.preparation(method).drop_punctuation else cause
            examples = some(map(repr, dict.fromkeys(strings)))
            note(f"{len(free):,} {by}s cost 0, as no token of {model.name} ends in them ({examples}): {cause}")
    if by == "word" and (unsplit := next(filter(_is_unsplit, texts.sentences), None)):
        advice = "give one word or region a cell, or use --by token"
        note(f"{unsplit.words[0][:30]!r} is in a script without spaces, and was taken for one word; {advice}")


def _is_unsplit(text: Text) -> bool:
    is_one_cell = len(text.cells) == 1 and text.forms is None
    return is_one_cell and len(SPACELESS.findall(text.string)) >= _LETTERS_IN_SPACELESS_WORD * len(text.words)
