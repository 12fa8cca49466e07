"""Commands that apply a model, or the true grammar, to a file of sentences."""

import csv
import io
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import typer

from hf_synlm.cli import options
from hf_synlm.cli.options import emit, option
from hf_synlm.inputs.errors import InputError, some
from hf_synlm.inputs.notes import note

Sentences = Annotated[
    str, typer.Argument(metavar="FILE", help="One sentence a line, or bracketed trees; - is standard input.")
]
Device = Annotated[str, option("Where the model runs.", "auto|cpu|cuda:N")]
BeamSize = Annotated[int, option("Hypotheses that an RNNG's search keeps at each step.")]
WordBeamSize = Annotated[int, option("Those that it keeps at each subword.")]
FastTrack = Annotated[int, option("Hypotheses that read the next subword whatever their rank.")]
MaxRun = Annotated[int | None, option("At most N top-down NT actions in a row; the paper's authors used 8.", "N")]


def surprisal(
    file: Sentences,
    model: Annotated[str | None, option("A saved model's folder, or any causal LM on the Hub.", "NAME_OR_DIR")] = None,
    grammar: Annotated[str | None, option(options.GRAMMAR_HELP + " FILE:ORDER sets the switches.", "FILE")] = None,
    prompt: Annotated[str, option("Words that come before every sentence, and are not scored.", "TEXT")] = "",
    tags: options.Tags = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Sentences at once.")] = 32,
    dtype: Annotated[Literal["float32", "bfloat16", "float16"], option("Of the model's weights.")] = "float32",
    device: Device = "auto",
    beam_size: BeamSize = 100,
    word_beam_size: WordBeamSize = 10,
    fast_track: FastTrack = 1,
    max_nt_run: MaxRun = None,
    out: options.OutFile = None,
) -> None:
    """Print each word's surprisal in bits, under a model or exactly under a grammar."""
    if (model is None) == (grammar is None):
        raise InputError("give either --model or --grammar")
    from hf_synlm.trees.treebank import looks_tagged, read_sentences_or_trees

    forest, are_trees = read_sentences_or_trees(file)
    if model is None:
        bits = _exact_surprisals(str(grammar), forest.word_lists(), prompt.split())
    else:
        from hf_synlm.scoring.surprisal import model_surprisals

        beam = _beam(beam_size, word_beam_size, fast_track, max_nt_run)
        loaded, tokenizer, encoding = _loaded(model, device, dtype, forest)
        if are_trees and encoding and (looks_tagged(forest, encoding.labels) if tags is None else tags):
            forest = forest.simplified()
        bits = model_surprisals(loaded, tokenizer, encoding, forest, are_trees, prompt.split(), beam, batch_size)
    written = io.StringIO()
    writer = csv.writer(written, delimiter="\t", lineterminator="\n")
    writer.writerow(["sentence_id", "token_id", "token", "surprisal"])
    for sentence, (words, own) in enumerate(zip(forest.word_lists(), bits, strict=True), 1):
        scored = zip([*words, "</s>"], (own + 0.0).tolist(), strict=True)
        writer.writerows((sentence, token, word, value) for token, (word, value) in enumerate(scored, 1))
    emit(written.getvalue(), out)


def _exact_surprisals(grammar: str, sentences: list[list[str]], prompt: list[str]) -> Iterable[Any]:
    import numpy as np

    from hf_synlm.grammar.loading import load_grammar
    from hf_synlm.grammar.oracle import Oracle

    loaded = load_grammar(grammar)
    oracle = Oracle(loaded)
    if np.isinf(oracle.prefix_log_probability(prompt)):
        raise InputError("no sentence of the grammar starts with the prompt")
    for number, words in enumerate(sentences, 1):
        bits = oracle.surprisals([*prompt, *words])[len(prompt) :]
        if np.isinf(bits[-1]):
            first = int(np.isinf(bits).argmax())
            if first == len(words):
                cause = f"it cannot end after {words[-1]!r}"
            else:
                cause = f"word {first + 1}, {words[first]!r}, " + (
                    "cannot come there" if words[first] in loaded.words else "is not one of its words"
                )
            note(f"sentence {number} is outside the grammar: {cause}; surprisal is infinite from there")
        yield bits


def _beam(size: int, word_size: int, fast_track: int, max_nt_run: int | None) -> Any:
    settings = dict(locals())
    from hf_synlm.inputs.documents import validated
    from hf_synlm.search.beam import Beam

    return validated(Beam, settings, "the beam")


def _loaded(name: str, device: str, dtype: str, forest: Any) -> tuple[Any, Any, Any]:
    from hf_synlm.corpora.subwords import UNKNOWN
    from hf_synlm.kernels.devices import devices_named
    from hf_synlm.models.loading import load_checkpoint, silence_progress_bars

    silence_progress_bars()
    model, tokenizer, encoding = load_checkpoint(name, devices_named(device)[0], dtype)
    if encoding:
        pieces = zip(forest.words, encoding.subwords.split(forest.words), strict=True)
        if unknown := [repr(word) for word, ids in pieces if UNKNOWN in ids]:
            note(f"the model reads all or part of {some(unknown)} as <unk>")
    return model, tokenizer, encoding


COMMANDS = (surprisal,)
