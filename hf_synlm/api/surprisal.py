"""`synlm surprisal`"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result, command
from hf_synlm.io.errors import InputError
from hf_synlm.models.measures import MEASURES, measures_named

if TYPE_CHECKING:
    import pandas as pd

    from hf_synlm.evaluation.sentences import Sentences
    from hf_synlm.grammar.pcfg import Grammar
    from hf_synlm.io.table import Names
    from hf_synlm.models.guides import Guide
    from hf_synlm.models.language_model import LanguageModel
    from hf_synlm.models.loading import Model


@command
def surprisal(
    sentences: Annotated["Sentences | pd.DataFrame", options.SENTENCES],
    model: Annotated[
        "Model | Sequence[Model] | None",
        Option(options.MODEL_HELP + " Repeat it for several.", "NAME_OR_DIR", shell=list[str]),
    ] = None,
    *,
    grammar: Annotated[
        "options.File | Grammar | None", Option(options.ORDERED_GRAMMAR_HELP, "FILE", shell=str)
    ] = None,
    column: Annotated[
        "Names",
        Option(
            "A table's column of text, by name or number; several are regions.", "NAME", shell=str
        ),
    ] = None,
    group: Annotated[
        "Names", Option("Rows that agree in these columns are one sentence.", "NAMES", shell=str)
    ] = None,
    position: Annotated[
        str | None, Option("The column that orders such rows.  [default: the file]", "NAME")
    ] = None,
    separator: Annotated[
        str | None,
        Option(
            "Join a text's cells with exactly this.  [default: a space, where one is written]",
            "TEXT",
        ),
    ] = None,
    by: Annotated[
        Literal["token", "word", "region", "sentence"], Option("What each printed row sums.")
    ] = "word",
    measures: Annotated[
        str | Sequence[str],
        Option(f"More columns: {', '.join(MEASURES)}.", "NAMES", shell=str),
    ] = "",
    unigram: Annotated[
        "Model | None",
        Option(
            "With --by sentence, add slor against this unigram model.", "NAME_OR_DIR", shell=str
        ),
    ] = None,
    context: Annotated[
        bool, Option("Read each sentence after all those before it.", names="--context")
    ] = False,
    story: Annotated[
        "Names", Option("The same, among rows that agree in these columns.", "NAMES", shell=str)
    ] = None,
    context_words: Annotated[
        int | None, Option("The model sees only the K words before each one.", "K")
    ] = None,
    prompt: Annotated[
        str, Option("Words that come before every sentence, and are not scored.", "TEXT")
    ] = "",
    tokenize: options.Tokenize = None,
    lowercase: options.Lowercase = None,
    drop_punctuation: options.DropPunctuation = None,
    mark_unknown: Annotated[
        bool, Option("Add the column unknown to plain output.", names="--mark-unknown")
    ] = False,
    start_token: options.StartToken = True,
    start_with: options.StartWith = None,
    word_ends: Annotated[
        bool, Option("Charge a word for ending where it does (pretrained models).")
    ] = True,
    masking: options.Masking = None,
    tags: options.Tags = None,
    guide: Annotated[
        "Guide | None",
        Option("Trees that search keeps; scores look ahead.", "GRAMMAR_OR_TREES", shell=str),
    ] = None,
    batch_size: options.BatchSize = 32,
    dtype: options.Dtype = "float32",
    plugins: options.ModelPlugins = None,
    device: options.Device = "auto",
    beam_size: options.BeamSize = None,
    word_beam_size: options.WordBeamSize = None,
    fast_track: options.FastTrack = None,
    max_nt_run: options.MaxRun = None,
) -> "Result[pd.DataFrame]":
    """Give each word's surprisal in bits, under a model or exactly under a grammar.

    >>> surprisal(["The owl sleeps."], model="distilbert/distilgpt2")
    >>> surprisal(words, model="my-lstm", column="word", group="item", by="region")

    Args:
        sentences: A file, a list of sentences or bracketed trees, or a data frame whose `column`
            holds them.
        model: A folder, an ARPA file, a name on the Hub such as `NAME@REVISION`, a model and its
            tokenizer as a pair, or what `load_model` returns. With a list of them, the result
            gains the column `model`. The other arguments are the command's flags.

    Returns:
        A data frame with one row for each word and each sentence's end, or for what `by` names.
        A masked model, such as BERT, gives `pseudo_surprisal` in place of `surprisal`, and scores
        no end.

    Raises:
        InputError: If the input does not fit the flags, or a model cannot be opened.
    """
    from hf_synlm.data.preparation import Preparation
    from hf_synlm.evaluation.model_list import model_openers
    from hf_synlm.evaluation.stimuli import Layout, read_stimuli
    from hf_synlm.evaluation.surprisal import score_stimuli, with_slor
    from hf_synlm.evaluation.surprisal_table import ModelScores, surprisal_table
    from hf_synlm.io.table_formats import delimited_text
    from hf_synlm.models.language_model import Method
    from hf_synlm.models.loading import grammar_model, load_model
    from hf_synlm.search.beam import beam_of

    if bool(model) == (grammar is not None):
        raise InputError("give either --model or --grammar")
    if unigram is not None and by != "sentence":
        raise InputError("--unigram gives the slor of whole sentences, so it needs --by sentence")
    if unigram is not None and not start_token:
        raise InputError("slor needs the first word's bits, which --no-start-token leaves out")
    layout = Layout(
        column=column,
        group=group,
        position=position,
        separator=separator,
        story=story,
        context=context,
        by=by,
    )
    preparation = Preparation(
        tokenize=tokenize, lowercase=lowercase, drop_punctuation=drop_punctuation
    )
    options.load_plugins(plugins)
    method = Method(
        preparation=preparation,
        start_token=start_token,
        start_with=start_with,
        word_ends=word_ends,
        masking=masking,
        measures=measures_named(measures),
        tags=tags,
        beam=beam_of(beam_size, word_beam_size, fast_track, max_nt_run),
        batch_size=batch_size,
    )
    stimuli = read_stimuli(sentences, layout)
    under_unigram = None
    if unigram is not None:
        alone = replace(stimuli, stories=None)
        plain = Method(preparation=preparation, tags=tags)
        under_unigram = score_stimuli(alone, load_model(unigram, device=device), plain, by)

    def scores_of(opened: "LanguageModel") -> ModelScores:
        scored = score_stimuli(
            stimuli, opened, method, by, prompt=prompt, guide=guide, context_words=context_words
        )
        if under_unigram is not None:
            scored = list(map(with_slor, scored, under_unigram))
        return ModelScores(opened.name, opened.commit, scored, looks_ahead=guide is not None)

    if grammar is None:
        openers = model_openers(model, None, device=device, dtype=dtype)
        models = [scores_of(opener()) for opener in openers]
    else:
        models = [scores_of(grammar_model(grammar))]
    left_out = []
    if column is None and by in ("word", "token"):
        is_marked = mark_unknown or tokenize or lowercase or drop_punctuation
        left_out = ["sentence"] if is_marked else ["sentence", "unknown"]
    table = surprisal_table(stimuli, models, by, left_out)
    return Result(
        partial(table.frame, sentences),
        lambda style: delimited_text(table.header, table.rows, "," if style == "csv" else "\t"),
    )
