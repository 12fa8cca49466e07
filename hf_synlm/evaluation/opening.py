"""Reading the sentences and opening the model that a user names."""

import os
import re
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, cast

from hf_synlm.data.encoding import Encoding
from hf_synlm.devices import devices_named
from hf_synlm.evaluation.scorers.base import Scorer
from hf_synlm.evaluation.scorers.ngram import ArpaScorer, NgramScorer
from hf_synlm.evaluation.scorers.own import OwnScorer
from hf_synlm.io.documents import validated
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note
from hf_synlm.models.ngram.architecture import Ngram
from hf_synlm.search.beam import Beam
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.treebank import as_forest, read_lines_or_trees, trees_if_any

# A file, or sentences, each a string, a list of words or a bracketed tree.
Sentences = str | PathLike[str] | Iterable[str | Sequence[str]]
# A folder, an ARPA file, a name on the Hub, or a model with its tokenizer.
Model = str | PathLike[str] | tuple[Any, Any]
_FILE_NAME = re.compile(r"-|\S*\.[a-z][a-z0-9]{1,5}|[./~]\S*/\S+", re.IGNORECASE)
_ARPA_NAME = re.compile(r".*\.(arpa|lm)(\.gz)?", re.IGNORECASE)


def path_of(sentences: object) -> str | None:
    """A string is a file if there is one of that name, or if it could be no sentence."""
    if isinstance(sentences, str):
        return sentences if _FILE_NAME.fullmatch(sentences) or os.path.isfile(sentences) else None  # noqa: PTH113
    return os.fspath(sentences) if isinstance(sentences, PathLike) else None


def lines_or_trees(sentences: Sentences) -> tuple[Forest | list[str], str]:
    """Also the name of their source, for messages."""
    if path := path_of(sentences):
        return read_lines_or_trees(path), path
    if hasattr(sentences, "columns"):
        raise InputError("these sentences are a table: name their column")
    if isinstance(sentences, str):
        lines = sentences.split("\n")
    else:
        lines = [_line(number, sentence) for number, sentence in enumerate(sentences, 1)]  # type: ignore[arg-type]
    trees = trees_if_any(lines, "the sentences")
    return lines if trees is None else trees, "the sentences"


def _line(number: int, sentence: object) -> str:
    words: list[Any] = (
        list(sentence) if isinstance(sentence, Iterable) and not isinstance(sentence, str) else [sentence]
    )
    if not all(isinstance(word, str) for word in words) or not "".join(words).strip():
        raise InputError(
            f"sentence {number} is {sentence!r}: expected a string or a list of words, and not an empty one"
        )
    return " ".join(words)


def forest_of(sentences: Sentences) -> tuple[Forest, bool]:
    """The trees, or else the sentences as flat trees; and whether trees were given."""
    return as_forest(*lines_or_trees(sentences))


def beam_of(size: int, word_size: int, fast_track: int | None, max_nt_run: int | None) -> Beam:
    """A wide word beam gains little unless its fast track grows with it."""
    fast_track = max(1, word_size // 10) if fast_track is None else fast_track
    return validated(Beam, dict(locals()), "the beam")


def open_model(
    model: Model, device: str = "auto", dtype: str = "float32", words: Sequence[str] = ()
) -> tuple[Any, Any, Encoding | None]:
    """The model, its tokenizer, and its encoding if this package made the tokenizer. Unknown `words` get a note."""
    from hf_synlm.models.loading import checked, load_checkpoint

    if isinstance(model, tuple):
        loaded, tokenizer, encoding = checked(name_of(model), *model)
    else:
        loaded, tokenizer, encoding = load_checkpoint(os.fspath(model), devices_named(device)[0], dtype)
    if encoding and (unknown := OwnScorer("", encoding, loaded).unknown(words)):
        note(f"the model reads all or part of {some(repr(word) for word in words if word in unknown)} as <unk>")
    return loaded, tokenizer, encoding


def name_of(model: Model) -> str:
    return (model[0].name_or_path or type(model[0]).__name__) if isinstance(model, tuple) else os.fspath(model)


def model_scorer(model: Model, device: str = "auto", dtype: str = "float32") -> Scorer:
    if isinstance(model, tuple) and model[0].config.model_type == Ngram.model_type:
        _, _, encoding = open_model(model)
        return NgramScorer(name_of(model), cast(Encoding, encoding), model[0].table(), model[0])
    if not isinstance(model, tuple):
        if device != "auto":
            devices_named(device)
        if Path(model).is_file() or (_ARPA_NAME.fullmatch(os.fspath(model)) and not Path(model).is_dir()):
            if Path(model).suffix in (".json", ".safetensors", ".bin", ".binary", ".klm", ".pt"):
                raise InputError(f"{model} is not an ARPA file; a saved model is named by its folder")
            return ArpaScorer(Path(model))
        if saved := NgramScorer.saved_in(Path(model)):
            return saved
    from hf_synlm.evaluation.scorers.pretrained import PretrainedScorer

    loaded, tokenizer, encoding = open_model(model, device, dtype)
    name = name_of(model)
    return OwnScorer(name, encoding, loaded) if encoding else PretrainedScorer(name, loaded, tokenizer)


def grammar_scorer(grammar: Any) -> Scorer:
    """Of a name, a file, or what `load_grammar` returns."""
    from hf_synlm.evaluation.scorers.grammar import GrammarScorer
    from hf_synlm.grammar.loading import load_grammar

    if isinstance(grammar, str | PathLike):
        return GrammarScorer(os.fspath(grammar), load_grammar(os.fspath(grammar)))
    return GrammarScorer("the grammar", grammar)
