"""Surprisal under a saved n-gram or an ARPA file, with neither torch nor transformers."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from hf_synlm.arrays import Floats, Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END, SPECIAL_TOKENS, UNKNOWN, WORD_END, Subwords
from hf_synlm.evaluation.scorers.base import Words
from hf_synlm.evaluation.scorers.own import OwnScorer, TokenScorer
from hf_synlm.io.errors import InputError, loading
from hf_synlm.io.overwriting import require_model_not_output
from hf_synlm.models.counts.trie import START_NODE
from hf_synlm.models.ngram.architecture import Ngram
from hf_synlm.models.ngram.arpa import read_arpa
from hf_synlm.models.ngram.table import NgramTable

_FORMATS = (1,)  # those whose files `saved_in` can read
_ARPA_WORD = re.compile(r"[^ \t\r\n]+")


class NgramScorer(OwnScorer):
    def __init__(self, name: str, encoding: Encoding, table: NgramTable, model: Any = None) -> None:
        super().__init__(name, encoding, model)
        self._table = table

    @classmethod
    def saved_in(cls, folder: Path) -> Self | None:
        """None for any other folder, which is then left to transformers."""
        try:
            config = json.loads((folder / "config.json").read_bytes())
            notes = config["synlm"]
            is_known = config["model_type"] == Ngram.model_type and config["format_version"] in _FORMATS
        except (OSError, ValueError, KeyError, TypeError):
            return None
        if not (is_known and (folder / "model.safetensors").is_file()):
            return None
        require_model_not_output(folder)
        with loading(f"the tokenizer {folder}", Exception):  # `tokenizers` raises nothing narrower
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            subwords = Subwords(tokenizer.model)
        with loading(f"the model {folder}", Exception):
            arrays = load_file(folder / "model.safetensors")
            key, probability, backoff = (arrays[name] for name in ("key", "probability", "backoff"))
            values = probability.view(np.float64), backoff.view(np.float64)
            table = NgramTable(key, *values, float(config["unseen"]), int(config["order"]))
            if {len(key), *map(len, values)} != {config["nodes"]} or (np.diff(key[START_NODE + 1 :]) <= 0).any():
                raise ValueError("its counts are damaged, or are not those that config.json describes")
            actions = map(tokenizer.id_to_token, range(len(subwords.pieces), tokenizer.get_vocab_size()))
            encoding = Encoding(subwords, notes["strategy"], tuple(actions))
        if len(encoding.tokens) != config["vocab_size"] or encoding.tokens[: END + 1] != SPECIAL_TOKENS:
            raise InputError(f"the tokenizer in {folder} is not the one that its model was trained with")
        return cls(str(folder), encoding, table)

    def model(self) -> Any:
        """Only search needs it."""
        from hf_synlm.models.loading import load_checkpoint

        if self._model is None:
            self._model = load_checkpoint(self.name)[0]
        return self._model

    def architecture(self) -> Any:
        return Ngram()

    def token_nats(self, sequences: Sequences, batch_size: int) -> Floats:
        return self._table.nats(sequences.tokens, len(self.encoding.tokens))


class ArpaScorer(TokenScorer):
    """A word is looked up as typed, as KenLM does, and only then with its accents composed."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._table, ids = read_arpa(path)
        self._ids = {word: index for word, index in ids.items() if index > END}
        self._respelt = {
            unicodedata.normalize("NFC", word.removesuffix(WORD_END)): index for word, index in self._ids.items()
        }

    def split(self, text: str) -> list[str]:
        return [
            word
            for typed in _ARPA_WORD.findall(text)
            for word in ([typed] if typed in self._ids else super(ArpaScorer, self).split(typed))
        ]

    def pieces(self, words: Words) -> list[list[int]]:
        return [[self._ids.get(word) or self._respelt.get(word, UNKNOWN)] for word in words]

    def token_nats(self, sequences: Sequences, batch_size: int) -> Floats:
        return self._table.nats(sequences.tokens, len(SPECIAL_TOKENS) + len(self._ids))
