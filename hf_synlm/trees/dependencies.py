"""Dependency trees as flat phrases, which can be put into any word order.

Each word that has dependents heads one phrase, which is labelled with the word's tag. So "she
sleeps" is `(VERB (PRON she) (VERB sleeps))`. A dependent has a role, which says how near its head
its relation stands, and on which side. `Forest.switches`, which has an entry for each node, here
holds these roles, as indices into `Relations.roles`. It has -1 for heads and roots. As in any
`Forest`, the nodes are in preorder, a node's size counts itself and all below it, and word i has
the negative symbol `~i`.
"""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Ints, Sequences, compiled, in_place, offsets_of
from hf_synlm.io import limits
from hf_synlm.io.errors import error_at
from hf_synlm.trees.conllu import EMPTY, Sentence, as_token, lower_case
from hf_synlm.trees.forest import ROOT, Forest, Numbering
from hf_synlm.trees.relations import AFTER, ATTESTED, BEFORE, Relations

PUNCTUATION = "punct"
_UNTAGGED = "X"
# `_depths` writes these in place of a depth.
_CYCLE, _ON_PATH, _UNSEEN = -3, -2, -1
# What stands for a word in the trees: its form, its lemma or its part-of-speech tag.
Forms = Literal["word", "lemma", "upos"]


class Phrases(NamedTuple):
    """A treebank's sentences as trees.

    Attributes:
        trees: The tagged trees of the sentences that have a word left.
        is_kept: Whether each sentence of the treebank is among them.
        places: For each word of each tree, its place among all the words of the treebank. These
            rise from word to word, except in a sentence whose arcs cross.
    """

    trees: Forest
    is_kept: Bools
    places: Sequences


@dataclass
class Dependencies:
    """The words of a dependency treebank, gathered from one or more files.

    A `Numbering` is a dictionary that gives a new string the next id when it is looked up.

    Attributes:
        stand_ins: What will stand for a word. Unless it is `word`, each word's lemma or tag is kept
            too, for `with_stand_ins`.
        forms: The id of each different form.
        tags: The id of each different tag.
        relations: The id of each different relation.
        columns: Four arrays, with the ids of each word's form, tag and relation, and with its head.
            Heads count from 1 within a sentence, and 0 is the root.
        lengths: The number of words in each sentence.
        _stand_in_ids: The id of each different lemma or tag that will stand for a word.
        _stand_in_column: That id for each word.
    """

    stand_ins: Forms = "word"
    forms: Numbering = field(default_factory=Numbering)
    tags: Numbering = field(default_factory=Numbering)
    relations: Numbering = field(default_factory=Numbering)
    columns: tuple["array[int]", ...] = field(
        default_factory=lambda: tuple(array("i") for _ in range(4))
    )
    lengths: list[int] = field(default_factory=list)
    _stand_in_ids: Numbering = field(default_factory=Numbering)
    _stand_in_column: "array[int]" = field(default_factory=lambda: array("i"))

    def add(self, sentences: Iterable[Sentence], source: object) -> list[bool]:
        """Add the `sentences` of the file `source`, and return whether each starts a document."""
        forms, tags, relations, heads = self.columns
        first_word, first_sentence = len(heads), len(self.lengths)
        lines = array("i")
        starts = []
        for sentence in sentences:
            forms.extend(map(self.forms.__getitem__, sentence.forms))
            tags.extend(map(self.tags.__getitem__, sentence.tags))
            relations.extend(map(self.relations.__getitem__, sentence.relations))
            heads.extend(_heads(sentence, source))
            if self.stand_ins != "word":
                texts = sentence.lemmas if self.stand_ins == "lemma" else sentence.tags
                self._stand_in_column.extend(map(self._stand_in_ids.__getitem__, texts))
            lines.extend(sentence.lines)
            self.lengths.append(len(sentence.forms))
            starts.append(sentence.starts_document)
        depths = _depths(np.array(heads[first_word:]), offsets_of(self.lengths[first_sentence:]))
        if depths.min() == _CYCLE:
            cause = "the heads form a cycle through this word"
            raise error_at(source, lines[depths.argmin()], cause)
        if depths.max() >= limits.TREE_DEPTH:
            cause = f"the tree is deeper than the limit of {limits.TREE_DEPTH:,}"
            raise error_at(source, lines[depths.argmax()], cause)
        return starts

    def relation_counts(self) -> Counter[str]:
        """Return how many words have each relation, with the relations in lower case."""
        _, _, relations, _ = self.columns
        counts: Counter[str] = Counter()
        for name, count in zip(self.relations, np.bincount(relations).tolist(), strict=True):
            counts[name.strip().lower()] += count
        return counts

    def phrases(self, table: Relations) -> Phrases:
        """Return the tagged trees, in lower case and without punctuation.

        Every dependent keeps its side of its head, so only crossing arcs change the word order.

        Args:
            table: The table that gives each relation its role.
        """
        forms, tags, relations, heads = (np.array(column) for column in self.columns)
        words, labels = Numbering(), Numbering({ROOT: 0})
        names = [name.strip().lower() for name in self.relations]
        is_dropped = np.array([name.partition(":")[0] == PUNCTUATION for name in names])[relations]
        word_of = np.array([words[_plain_word(form)] for form in self.forms], np.int32)
        label_of = np.array([labels[_plain_tag(tag)] for tag in self.tags], np.int32)
        roles = np.array([table.role_index(name) for name in names], np.int8)[relations]
        offsets = offsets_of(self.lengths)
        # The leaves are at first the words' places, which shows where each word has gone.
        symbols, sizes, node_roles, node_offsets = _phrases(
            label_of[tags], roles, heads, is_dropped, offsets
        )
        tree_offsets = np.unique(node_offsets)  # a sentence of mere punctuation has no nodes
        numbered = Forest(symbols, sizes, node_roles, tree_offsets, tuple(labels), tuple(words))
        places = numbered.sentences
        trees = _with_words(numbered, word_of[forms[places.tokens]])
        return Phrases(trees, np.diff(node_offsets) > 0, places)

    def with_stand_ins(self, trees: Forest, places: Sequences, source: object) -> Forest:
        """Return trees with a lemma or a tag in place of each word that has one.

        Args:
            trees: Some of the trees that `phrases` gave.
            places: The places of their words, as in `Phrases`.
            source: The treebank's name, for messages.

        Raises:
            InputError: If most words have none.
        """
        if self.stand_ins == "word":
            return trees
        words = Numbering({word: index for index, word in enumerate(trees.words)})
        word_of = np.array([words[_plain_word(text)] for text in self._stand_in_ids], np.int32)
        stand_ins = word_of[np.array(self._stand_in_column)[places.tokens]]
        is_lacking = stand_ins == words.get(EMPTY, -1)  # EMPTY is CoNLL-U's `_`, and no id is -1
        if is_lacking.mean() > 0.5:
            cause = f"{is_lacking.mean():.0%} of its words have no {self.stand_ins}"
            raise error_at(source, None, f"{cause}, so --forms {self.stand_ins} cannot be used")
        stand_ins[is_lacking] = trees.sentences.tokens[is_lacking]
        return _with_words(replace(trees, words=tuple(words)), stand_ins)


def _plain_word(form: str) -> str:
    return as_token(lower_case(form.strip())) or EMPTY


def _plain_tag(tag: str) -> str:
    return as_token(tag.strip(" _")) or _UNTAGGED


def _with_words(trees: Forest, words: Ints) -> Forest:
    """Return the trees with these words at their leaves, from left to right."""
    symbols = trees.symbols.copy()
    symbols[symbols < 0] = ~words
    return replace(trees, symbols=symbols)


def as_written(trees: Forest, places: Sequences) -> Forest:
    """Return the `trees` with their words in the order of the text, which `places` gives.

    Only the words move, since a tree cannot have crossing branches. So in the result only the order
    of the words has a meaning, and the phrases have none.
    """
    return _with_words(trees, trees.sentences.tokens[_text_order(places)])


def has_crossing_arcs(places: Sequences) -> Bools:
    """Return whether each sentence's tree has its words out of order, given their `places`."""
    is_moved = _text_order(places) != np.arange(len(places.tokens))
    return places.totals(is_moved.astype(float)) > 0


def _text_order(places: Sequences) -> Ints:
    """Return the permutation that sorts the words of each tree as they stand in the text."""
    sentence = np.repeat(np.arange(len(places)), places.lengths)
    return np.lexsort((places.tokens, sentence))


def _heads(sentence: Sentence, source: object) -> list[int]:
    """Return the column HEAD as numbers, and refuse a head that is not in the sentence."""
    # -1 stands for a cell that is no number, or has too many digits to be a head.
    heads = [
        int(head) if head.isdecimal() and len(head) < 9 else -1
        for head in map(str.strip, sentence.heads)
    ]
    if min(heads) < 0 or max(heads) > len(heads):
        word = next(word for word, head in enumerate(heads) if not 0 <= head <= len(heads))
        typed = sentence.heads[word].strip()
        if typed in ("", EMPTY):
            cause = "the word has no head; only a parsed corpus can be reordered"
        else:
            cause = (
                f"the head {typed[:20]} is missing: the sentence has the words 1 to {len(heads)}"
            )
        raise error_at(source, sentence.lines[word], cause)
    return heads


def in_word_order(trees: Forest, layers: Ints, sides: Ints) -> Forest:
    """Move the phrases of dependency trees into another word order.

    Args:
        trees: Trees in their attested order, which is the treebank's own, with or without tags.
        layers: [roles] How near the head each role stands. The lowest layer is the nearest.
        sides: [roles] `BEFORE` the head, `AFTER` it, or on the side that is `ATTESTED`.
    """
    source = np.empty(len(trees.sizes), np.int64)  # the old node for each new place
    work = np.empty((3, len(trees.sizes)), np.int64)
    _arrange(trees.sizes, trees.switches, trees.offsets, layers, sides, work, source)
    return trees.gathered(source)


def dependency_length(trees: Forest, places: Sequences | None = None) -> int:
    """Return the sum, over `trees`, of the distances in words between each dependent and its head.

    If the `places` of `Phrases` are given, the distances are those in the text as it was written.
    """
    is_word = trees.sizes == 1
    word_places = np.cumsum(is_word)  # [nodes] Only the entries of words count.
    if places is not None:
        # Inverting the permutation gives each word's rank in the text, not counting punctuation.
        word_places[is_word] = _text_order(places).argsort()
    return int(_dependency_length(trees.sizes, trees.switches, word_places))


@compiled
def _depths(heads: Ints, offsets: Ints) -> Ints:
    """Return each word's distance from its root. At the first cycle, mark a word of it and stop."""
    depths = np.full(len(heads), _UNSEEN, np.int32)
    path = np.empty(len(heads), np.int32)
    for sentence in range(len(offsets) - 1):
        first = offsets[sentence]
        for start in range(first, offsets[sentence + 1]):
            # Climb to the root or to a word of known depth, and then fill in the path. A root's
            # head is 0, so a step up from it leads to `first - 1`, which counts as depth -1.
            word = start
            length = 0
            while word >= first and depths[word] == _UNSEEN:
                depths[word] = _ON_PATH
                path[length] = word
                length += 1
                word = first + heads[word] - 1
            if word >= first and depths[word] == _ON_PATH:
                depths[word] = _CYCLE
                return depths
            above = depths[word] if word >= first else -1
            for step in range(length):
                depths[path[step]] = above + length - step
    return depths


def _phrases(
    tags: Ints, roles: Ints, heads: Ints, is_dropped: Bools, offsets: Ints
) -> tuple[Ints, Ints, Ints, Ints]:
    """Turn dependency trees into phrases, and return a forest's symbols, sizes, roles and offsets.

    All arguments but `offsets` have an entry for each word, and a leaf is its word's index there. A
    word takes two nodes, its tag and itself, and a third for its phrase if it has dependents. A
    sentence whose words are all dropped has no nodes. A ROOT, which is label 0, stands only over
    several roots or over a lone word.
    """
    most = 3 * len(tags)
    symbols = np.zeros(most, np.int32)
    sizes = np.empty(most, np.int32)
    node_roles = np.full(most, -1, np.int8)
    node_offsets = np.zeros(len(offsets), np.int64)
    work = np.empty((7, np.diff(offsets).max(initial=0) + 1), np.int64)
    depths = _depths(heads, offsets)
    outputs = symbols, sizes, node_roles, node_offsets
    _fill_phrases(tags, roles, heads, depths, is_dropped, offsets, work, *outputs)
    total = node_offsets[-1]
    return symbols[:total].copy(), sizes[:total].copy(), node_roles[:total].copy(), node_offsets


@in_place
def _fill_phrases(
    tags: Ints,
    roles: Ints,
    heads: Ints,
    depths: Ints,
    is_dropped: Bools,
    offsets: Ints,
    work: Ints,
    symbols: Ints,
    sizes: Ints,
    node_roles: Ints,
    node_offsets: Ints,
) -> None:
    """Fill the four arrays of `_phrases`. `work` has seven rows, longer than any sentence.

    `owls sleep` becomes (VERB (NOUN owls) (VERB sleep)), which is five nodes in preorder. There,
    `below` is 2 for `sleep`, its `tag_offset` is 3, and its `used` ends as 5. The `start` of `owls`
    is first 1, counted within its head's phrase, and in the last pass becomes its index among all
    nodes.
    """
    # These are indexed by a word's ID, which counts from 1 in its sentence, and 0 is the sentence.
    # `head` is a word's nearest ancestor that is not dropped. `below` counts the nodes of its
    # dependents, and `used` counts the nodes that its phrase has been given so far. `start` is
    # where that phrase begins, and `tag_offset` is how far into it the word's own tag stands.
    head, below, start, tag_offset, used = work[0], work[1], work[2], work[3], work[4]
    downward, next_at_depth = work[5], work[6]  # `downward` lists the IDs from the root down
    for sentence in range(len(offsets) - 1):
        before = offsets[sentence] - 1  # adding an ID to this gives the word's index
        length = offsets[sentence + 1] - offsets[sentence]

        # Sort the words by depth, by counting. `next_at_depth` has each depth's next free rank.
        for index in range(length + 1):
            below[index] = next_at_depth[index] = 0
        for word in range(1, length + 1):
            next_at_depth[depths[before + word] + 1] += 1
        for depth in range(length):
            next_at_depth[depth + 1] += next_at_depth[depth]
        for word in range(1, length + 1):
            downward[next_at_depth[depths[before + word]]] = word
            next_at_depth[depths[before + word]] += 1

        # The dependents of a dropped word go to that word's head, and it leaves `downward`.
        kept = roots = 0
        for rank in range(length):
            word = downward[rank]
            given = heads[before + word]
            head[word] = head[given] if given and is_dropped[before + given] else given
            if not is_dropped[before + word]:
                downward[kept] = word
                kept += 1
                roots += head[word] == 0
        # From the bottom up, count the nodes. A word with dependents uses one for its phrase.
        for rank in range(kept - 1, -1, -1):
            word = downward[rank]
            used[word] = below[word] > 0
            below[head[word]] += 2 + below[word] + used[word]

        # From left to right, place each word within its own phrase, and that within its head's.
        has_root = kept == 1 or roots > 1
        used[0] = has_root
        for word in range(1, length + 1):
            if not is_dropped[before + word]:
                tag_offset[word] = used[word]
                start[word] = used[head[word]]
                used[word] += 2
                used[head[word]] += 2 + below[word] + (below[word] > 0)

        # From the top down, make those places absolute and write the nodes. The tag of a word
        # without dependents overwrites its phrase.
        start[0] = node_offsets[sentence]
        node_offsets[sentence + 1] = start[0] + used[0]
        if has_root:  # `symbols` came filled with 0, which is the ROOT's label
            sizes[start[0]] = used[0]
        for rank in range(kept):
            word = downward[rank]
            start[word] += start[head[word]]
            phrase = start[word]
            tag = phrase + tag_offset[word]
            symbols[phrase], sizes[phrase] = tags[before + word], used[word]
            symbols[tag], sizes[tag] = tags[before + word], 2
            symbols[tag + 1], sizes[tag + 1] = ~(before + word), 1
            if head[word]:
                node_roles[phrase] = roles[before + word]
                # A lone word carries its role too, and so keeps it when its tag is dropped.
                if not below[word]:
                    node_roles[phrase + 1] = roles[before + word]


@in_place
def _arrange(
    sizes: Ints, roles: Ints, offsets: Ints, layers: Ints, sides: Ints, work: Ints, source: Ints
) -> None:
    """Fill `source` with the old node that lands in each place, when every phrase is reordered.

    A phrase grows outward from its head. It takes its dependents by layer. Within a layer, the one
    with fewer siblings between it and the head comes first, and at a tie the left one does.
    `work` has three rows as long as `source`.
    """
    # `place` has each old node's new place. For the phrase at hand, `children` lists its children,
    # and `outward` its dependents in the order in which it takes them.
    place, children, outward = work[0], work[1], work[2]
    for tree in range(len(offsets) - 1):
        place[offsets[tree]] = offsets[tree]
    for node in range(len(sizes)):
        source[place[node]] = node
        child = node + 1
        count = head = heads = 0
        while child < node + sizes[node]:
            place[child] = place[node] + child - node
            if roles[child] < 0:
                head = count
                heads += 1
            children[count] = child
            count += 1
            child += sizes[child]
        if heads != 1:  # a word, a dependent's lone tag or a ROOT over several roots stays as it is
            continue

        # Take the dependents from the nearest on, and sort them by layer as they come. The index
        # runs through head - 1, head + 1, head - 2, and so on.
        dependents = 0
        for nearness in range(2, 2 * count):
            index = head + nearness // 2 if nearness % 2 else head - nearness // 2
            if 0 <= index < count:
                layer = layers[roles[children[index]]]
                rank = dependents
                while rank and layers[roles[outward[rank - 1]]] > layer:
                    outward[rank] = outward[rank - 1]
                    rank -= 1
                outward[rank] = children[index]
                dependents += 1

        # The phrase so far runs from `low` to `high`, counted from the start of its head.
        low, high = 0, np.int64(sizes[children[head]])
        place[children[head]] = 0
        for rank in range(dependents):
            child = outward[rank]
            side = BEFORE if child < children[head] else AFTER
            if sides[roles[child]] != ATTESTED:
                side = sides[roles[child]]
            if side == BEFORE:
                low -= sizes[child]
                place[child] = low
            else:
                place[child] = high
                high += sizes[child]
        # Shift the children, so that the leftmost, at `low`, comes right after the phrase's node.
        for index in range(count):
            place[children[index]] += place[node] + 1 - low


@compiled
def _dependency_length(sizes: Ints, roles: Ints, head_place: Ints) -> int:
    """Sum the lengths of all arcs, from the bottom up.

    `head_place` comes with each word's place. Every other node is given that of its head here.
    """
    total = 0
    for node in range(len(sizes) - 1, -1, -1):
        end = node + sizes[node]
        child = node + 1
        while child < end:
            if roles[child] < 0 or sizes[node] == 2:  # the head child, or the word under a tag
                head_place[node] = head_place[child]
            child += sizes[child]
        child = node + 1
        while child < end:
            if roles[child] >= 0:
                total += abs(head_place[child] - head_place[node])
            child += sizes[child]
    return total
