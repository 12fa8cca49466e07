"""A saved n-gram model or an ARPA file as a language model, without torch or transformers."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.joining import Span
from hf_synlm.data.subwords import END, SPECIAL_TOKENS, UNKNOWN, WORD_END, Subwords
from hf_synlm.data.texts import Texts, word_spans
from hf_synlm.io.errors import InputError, loading
from hf_synlm.io.notes import note_at
from hf_synlm.io.overwriting import require_model_not_output
from hf_synlm.models.counts.trie import START_NODE
from hf_synlm.models.encoded import EncodedModel
from hf_synlm.models.language_model import Method
from hf_synlm.models.ngram import MODEL_TYPE
from hf_synlm.models.ngram.arpa import read_arpa
from hf_synlm.models.ngram.stepper import NgramStepper
from hf_synlm.models.ngram.table import NgramTable
from hf_synlm.models.scores import Scores
from hf_synlm.models.words import WordModel

# `saved_in` can read the files of checkpoints in these formats.
_FORMATS = (1,)
_ARPA_WORD = re.compile(r"[^ \t\r\n]+")


class NgramModel(EncodedModel):
    """An n-gram model that this package trained.

    Args:
        name: What messages and tables call the model.
        encoding: What turns words and trees into the model's ids.
        table: Its n-grams.
        recorded: The field `synlm` of its config, which says how its training text was prepared.
        open_model: A function that returns it as a Hugging Face model. That imports torch, so it is
            called only for search and for entropies.
    """

    def __init__(
        self,
        name: str,
        encoding: Encoding,
        table: NgramTable,
        recorded: dict[str, Any],
        open_model: Callable[[], Any],
    ) -> None:
        super().__init__(name, encoding, recorded.get("preparation"))
        self._table = table
        self._open_model = cache(open_model)

    @classmethod
    def saved_in(cls, folder: Path, open_model: Callable[[], Any]) -> Self | None:
        """Open a saved n-gram model without importing torch.

        Args:
            folder: The checkpoint.
            open_model: Opens it as a Hugging Face model, for search and entropies.

        Returns:
            The model, or None for any other folder, which is then left to transformers.
        """
        try:
            config = json.loads((folder / "config.json").read_bytes())
            recorded = config["synlm"]
            is_known = config["model_type"] == MODEL_TYPE and config["format_version"] in _FORMATS
        except (OSError, ValueError, KeyError, TypeError):
            return None
        if not (is_known and (folder / "model.safetensors").is_file()):
            return None
        require_model_not_output(folder)
        with loading(f"the tokenizer {folder}", Exception):  # `tokenizers` raises nothing narrower
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            subwords = Subwords(tokenizer.model)
        with loading(f"the model {folder}", Exception):
            table = _saved_table(folder, config)
            action_ids = range(len(subwords.pieces), tokenizer.get_vocab_size())
            actions = tuple(map(tokenizer.id_to_token, action_ids))
            # The strategy says what the model reads besides words, such as a parser's actions.
            encoding = Encoding(subwords, recorded["strategy"], actions)
        has_special_tokens = encoding.tokens[: len(SPECIAL_TOKENS)] == SPECIAL_TOKENS
        if len(encoding.tokens) != config["vocab_size"] or not has_special_tokens:
            raise InputError(
                f"the tokenizer in {folder} is not the one that its model was trained with"
            )
        return cls(str(folder), encoding, table, recorded, open_model)

    def sequence_scores(
        self, sequences: Sequences, stories: Ints | None, method: Method
    ) -> dict[str, Floats]:
        """Return each token's `nats`, and the measures that the `method` asks for.

        Each of the `sequences` is read alone, so `stories`, which would join them, is ignored.
        """
        nats = {"nats": self._table.nats(sequences.ended_by(END).tokens, len(self.encoding.tokens))}
        if not method.measures:
            return nats
        from hf_synlm.models.neural.language_model import forward_scores

        # Only the entropies come from the forward pass, so asking for them changes no cost.
        return forward_scores(self._open_model(), sequences, None, method) | nats

    @property
    def unary_chain(self) -> int | None:  # type: ignore[override]
        """The most nodes that a search may stack over the same words, if the config says."""
        return getattr(self._open_model().config, "unary_chain", None)

    def stepper(self) -> NgramStepper:
        return NgramStepper.of(self._open_model())


def _saved_table(folder: Path, config: dict[str, Any]) -> NgramTable:
    """Read the n-grams of a checkpoint, and check them against its config."""
    arrays = load_file(folder / "model.safetensors")
    # The floats are stored as their bits in int64, so that no change of `dtype` can round them.
    table = NgramTable(
        key=arrays["key"],
        probability=arrays["probability"].view(np.float64),
        backoff=arrays["backoff"].view(np.float64),
        unseen=float(config["unseen"]),
        order=int(config["order"]),
    )
    sizes = {len(table.key), len(table.probability), len(table.backoff)}
    # N-grams are found by binary search. Two nodes come before them: the root and the start.
    is_sorted = (np.diff(table.key[START_NODE + 1 :]) > 0).all()
    if sizes != {config["nodes"]} or not is_sorted:
        raise ValueError("its counts are damaged, or are not those that config.json describes")
    return table


class ArpaModel(WordModel):
    """The model in the ARPA file at `path`, with the probabilities that KenLM would give.

    A typed word matches a word of the file whether its accents are composed or not.
    """

    abilities = ("fragments",)  # it can read any run of words, and not only a sentence

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._table, ids = read_arpa(path)
        # The special tokens are left out, so a typed `</s>` is an unknown word and ends nothing.
        self._ids = {word: index for word, index in ids.items() if index >= len(SPECIAL_TOKENS)}
        # `write_arpa` leaves an end mark on some words, which are typed without it.
        self._composed = {
            unicodedata.normalize("NFC", word.removesuffix(WORD_END)): index
            for word, index in self._ids.items()
        }
        self._note_subwords(path)

    def _note_subwords(self, path: Path) -> None:
        """Point out a file of subwords, in which a typed word would match an unfinished piece."""
        piece = next((word for word in self._ids if word + WORD_END in self._ids), None)
        if piece:
            cause = f"it has both {piece!r} and {piece + WORD_END!r}, so it seems to hold subwords"
            effect = "each typed word is looked up whole"
            cure = "to have words cut into subwords, give the saved model's folder"
            note_at(path, None, f"{cause}, but {effect}; {cure}")

    def word_spans(self, string: str) -> list[Span]:
        """Split at white space, but keep a word of the file whole if it holds a no-break space."""
        spans = []
        for match in _ARPA_WORD.finditer(string):
            inner = [(0, len(match[0]))] if match[0] in self._ids else word_spans(match[0])
            spans += [(match.start() + start, match.start() + end) for start, end in inner]
        return spans

    def normalised(self, word: str) -> str:
        """Compose the accents of a `word`, unless the file has it as it was typed."""
        return word if word in self._ids else super().normalised(word)

    def pieces_needed(self, words: Sequence[str]) -> Floats:
        """Return the number of tokens in each of the `words`: 1, or infinity if it is unknown."""
        return np.where(self._ids_of(words) == UNKNOWN, np.inf, 1)

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        words = self.words_of(texts, method)
        sentences = words.forest.sentences
        type_ids = self._ids_of(words.forest.words)
        ids = Sequences(type_ids[sentences.tokens], sentences.offsets).ended_by(END)
        nats = self._table.nats(ids.tokens, len(SPECIAL_TOKENS) + len(self._ids))
        return Scores(nats, words.offsets, partial(self.whole_word_tokens, words))

    def _ids_of(self, words: Sequence[str]) -> Ints:
        ids = [self._ids.get(word, self._composed.get(word, UNKNOWN)) for word in words]
        return np.array(ids, np.int32)
