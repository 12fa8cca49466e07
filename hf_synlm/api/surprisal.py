"""`synlm surprisal`"""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result, command
from hf_synlm.io.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from hf_synlm.evaluation.guides import Guide
    from hf_synlm.evaluation.opening import Model, Sentences
    from hf_synlm.evaluation.stimuli.tables import Names
    from hf_synlm.grammar.pcfg import Grammar


@command
def surprisal(
    sentences: Annotated["Sentences | pd.DataFrame", options.SENTENCES],
    model: Annotated["Model | None", Option(options.MODEL_HELP, "NAME_OR_DIR", shell=str)] = None,
    *,
    grammar: Annotated["options.File | Grammar | None", Option(options.ORDERED_GRAMMAR_HELP, "FILE", shell=str)] = None,
    column: Annotated["Names", Option("A table's column of text, or several for regions.", "NAME", shell=str)] = None,
    group: Annotated["Names", Option("Rows that agree in these columns are one sentence.", "NAMES", shell=str)] = None,
    position: Annotated[str | None, Option("The column that orders such rows.  [default: the file]", "NAME")] = None,
    by: Annotated[Literal["word", "region", "sentence"], Option("What each printed row sums.")] = "word",
    context: Annotated[bool, Option("Read each sentence after all those before it.", names="--context")] = False,
    story: Annotated["Names", Option("The same, among rows that agree in these columns.", "NAMES", shell=str)] = None,
    prompt: Annotated[str, Option("Words that come before every sentence, and are not scored.", "TEXT")] = "",
    tokenize: options.Tokenize = False,
    lowercase: options.Lowercase = False,
    drop_punctuation: options.DropPunctuation = False,
    mark_unknown: Annotated[bool, Option("Add the column unknown to plain output.", names="--mark-unknown")] = False,
    start_token: options.StartToken = True,
    word_ends: Annotated[bool, Option("Charge a word for ending where it does (pretrained models).")] = True,
    tags: options.Tags = None,
    guide: Annotated[
        "Guide | None", Option("Trees that search keeps; scores look ahead.", "GRAMMAR_OR_TREES", shell=str)
    ] = None,
    batch_size: options.BatchSize = 32,
    dtype: options.Dtype = "float32",
    device: options.Device = "auto",
    beam_size: options.BeamSize = options.BEAM_SIZE,
    word_beam_size: options.WordBeamSize = options.WORD_BEAM_SIZE,
    fast_track: options.FastTrack = None,
    max_nt_run: options.MaxRun = None,
) -> "Result[pd.DataFrame]":
    """Give each word's surprisal in bits, under a model or exactly under a grammar.

    `sentences` is a file, a list of sentences or bracketed trees, or a data frame whose `column` holds them.
    `model` is a folder, an ARPA file, a name on the Hub, or a model and its tokenizer as a pair.
    Returns a data frame with one row for each word and each sentence's end, or for what `by` names.

    >>> surprisal(["The owl sleeps."], model="distilbert/distilgpt2")
    """
    from hf_synlm.evaluation.opening import beam_of, grammar_scorer, model_scorer
    from hf_synlm.evaluation.scorers.base import Method
    from hf_synlm.evaluation.stimuli.typed import Preparation
    from hf_synlm.evaluation.surprisal import Layout, as_frame, as_text, surprisal_rows

    if (model is None) == (grammar is None):
        raise InputError("give either --model or --grammar")
    layout = Layout(column=column, group=group, position=position, story=story, context=context, by=by, tags=tags)
    beam = beam_of(beam_size, word_beam_size, fast_track, max_nt_run)
    rows = surprisal_rows(
        sentences,
        partial(grammar_scorer, grammar) if model is None else partial(model_scorer, model, device, dtype),
        layout,
        Preparation(tokenize, lowercase, drop_punctuation),
        Method(start_token=start_token, word_ends=word_ends, batch_size=batch_size, beam=beam, guide=guide),
        prompt=prompt,
        mark_unknown=mark_unknown,
    )
    return Result(partial(as_frame, rows, sentences), partial(as_text, rows))
