"""Finding the items of an experiment, each of which has a version in every condition.

An item's versions share most words. Cross-validation must hold them out together, or it would test
on words that it was fitted to. So this file also looks for versions that the user has not declared.
"""

from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from hf_synlm.arrays import Ints
from hf_synlm.io.errors import error_at
from hf_synlm.io.notes import note_at
from hf_synlm.studies.reading.settings import ReadingSettings
from hf_synlm.studies.reading.word_rows import WordRows

# Two texts are near copies if they have this share of their words in common, in the same order.
_SHARED_WORDS = 0.7
_FEWEST_WORDS = 4  # shorter texts may be alike by chance
_MANY_TEXTS = 0.2  # the share of texts with a near copy at which the items are in doubt
# To stay quick, the search looks at no more than this many texts, and this many words of each.
_TEXTS_SEEN = 200
_WORDS_SEEN = 100


def read_items(rows: WordRows, settings: ReadingSettings) -> Ints:
    """Return each word's item, numbered from 0.

    Args:
        rows: The table. A word is one place in one text, and may have a row for each reader.
        settings: The columns in `group` name a text, and those in `item` name an item. `item` is
            the first of `group` by default. With neither, the table is one text and one item.

    Raises:
        InputError: If an item changes within a text, or if many texts have a near copy under
            another item and the user has not named the items.
    """
    names = settings.item or (settings.group or [])[:1]
    item_of_row = rows.numbered(names)
    first_row_of_word = rows.positions.first_rows
    item_of_word = item_of_row[first_row_of_word]
    text_of_word = rows.texts  # ascending, so each text's words stand together
    first_words = np.flatnonzero(np.r_[True, np.diff(text_of_word) != 0])
    item_of_text = item_of_word[first_words]
    changes = item_of_row != item_of_text[text_of_word[rows.word_of_row]]
    if changes.any():
        cause = f"the {','.join(names)} changes within this text"
        raise rows.table.error(int(changes.argmax()), f"{cause}; add it to --group")

    edges = [*first_words.tolist(), len(item_of_word)]
    words = rows.forms
    texts = [words[start : min(stop, start + _WORDS_SEEN)] for start, stop in pairwise(edges)]
    seen = np.unique(np.linspace(0, len(texts) - 1, _TEXTS_SEEN).astype(int))
    copies = _near_copies(texts, item_of_text, seen)
    if len(copies) >= _MANY_TEXTS * len(seen):
        openings = [" ".join(texts[text][:12]) for text in copies[0]]
        examples = " and ".join(map(repr, openings))
        share = f"{len(copies) / len(seen):.0%} of the texts"
        cause = f"{share} have a near copy under another {','.join(names)}, such as {examples}"
        if not settings.item:
            cure = "name the column that the versions of an item share with --item"
            raise error_at(rows.table.path, None, f"{cause}; {cure}")
        harm = "if these are versions of one item, the intervals are too narrow"
        note_at(rows.table.path, None, f"{cause}; {harm}")
    return item_of_word


def _near_copies(texts: list[list[str]], items: Ints, seen: Ints) -> list[tuple[int, int]]:
    """Return a pair (text, copy) for each of the texts `seen` with a near copy in another item.

    Aligning two texts is slow, so each is aligned only with the one whose bigrams are most alike.
    `items` has each text's item, and `seen` and the pairs hold indices into `texts`.
    """
    bigrams = _bigrams(texts)
    sizes = bigrams.sum(axis=1)
    by_bigram = bigrams.T.tocsr()
    copies = []
    for text in seen.tolist():
        shared = (bigrams[[text]] @ by_bigram).toarray()[0]
        # The 1 avoids dividing by 0 where neither text has a bigram.
        likeness = np.where(items != items[text], shared / (sizes + sizes[text] + 1), 0)
        other = int(likeness.argmax())
        if likeness[other] > 0 and len(texts[text]) >= _FEWEST_WORDS:
            matcher = SequenceMatcher(None, texts[text], texts[other], autojunk=False)
            if matcher.ratio() >= _SHARED_WORDS:
                copies.append((text, other))
    return copies


def _bigrams(texts: list[list[str]]) -> csr_array:
    """Return a [texts, bigrams] matrix, with 1 where a text has the bigram."""
    words, vocabulary = pd.factorize(np.array([word for text in texts for word in text], object))
    text_of_word = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
    is_within = text_of_word[:-1] == text_of_word[1:]
    codes = words[:-1] * len(vocabulary) + words[1:]  # one number for each different bigram
    pairs, _ = pd.factorize(codes[is_within])
    places = (text_of_word[1:][is_within], pairs)
    # There is a column to spare, so that the matrix has one even if no text has two words.
    counts = csr_array((np.ones(len(pairs)), places), shape=(len(texts), len(pairs) + 1))
    return counts.sign()
