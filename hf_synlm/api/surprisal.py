"""The command `synlm surprisal`, which scores a user's own sentences word by word."""

from collections.abc import Iterable, Sequence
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
        Option(
            options.MODEL_HELP + " Repeat the flag for several.", "NAME_OR_DIR", shell=list[str]
        ),
    ] = None,
    *,
    grammar: Annotated[
        "options.File | Grammar | None", Option(options.ORDERED_GRAMMAR_HELP, "FILE", shell=str)
    ] = None,
    column: Annotated[
        "Names",
        Option(
            "The column of a table that holds the text, by name or number. Several columns are "
            "the regions of one sentence.",
            "NAME",
            shell=str,
        ),
    ] = None,
    group: Annotated[
        "Names", Option("Rows that agree in these columns are one sentence.", "NAMES", shell=str)
    ] = None,
    position: Annotated[
        str | None,
        Option(
            "The column that orders the rows of a sentence.  [default: the order of the file]",
            "NAME",
        ),
    ] = None,
    separator: Annotated[
        str | None,
        Option(
            "Join the cells of a sentence with exactly this text.  "
            "[default: a space, except where writing has none, as before a comma]",
            "TEXT",
        ),
    ] = None,
    by: Annotated[
        Literal["token", "word", "region", "sentence"], Option("What each row of the output is.")
    ] = "word",
    measures: Annotated[
        str | Sequence[str],
        Option(f"Add columns for these measures: {', '.join(MEASURES)}.", "NAMES", shell=str),
    ] = "",
    unigram: Annotated[
        "Model | None",
        Option(
            "With --by sentence, add the syntactic log-odds ratio (slor) against this unigram "
            "model.",
            "NAME_OR_DIR",
            shell=str,
        ),
    ] = None,
    context: Annotated[
        bool, Option("Read each sentence after all those before it.", names="--context")
    ] = False,
    story: Annotated[
        "Names",
        Option(
            "Read each sentence after the earlier ones that agree with it in these columns.",
            "NAMES",
            shell=str,
        ),
    ] = None,
    context_words: Annotated[
        int | None, Option("Let the model see only the K words before each word.", "K")
    ] = None,
    prompt: Annotated[
        str, Option("Words that come before every sentence, and are not scored.", "TEXT")
    ] = "",
    tokenize: options.Tokenize = None,
    lowercase: options.Lowercase = None,
    drop_punctuation: options.DropPunctuation = None,
    mark_unknown: Annotated[
        bool,
        Option(
            "Add the column unknown, which marks the words that the model reads as <unk>. A "
            "subword model spells a new word from pieces, so it marks almost none.",
            names="--mark-unknown",
        ),
    ] = False,
    start_token: options.StartToken = True,
    start_with: options.StartWith = None,
    word_ends: Annotated[
        bool,
        Option(
            "Under a pretrained model, include in a word's surprisal the cost of its ending there."
        ),
    ] = True,
    masking: options.Masking = None,
    tags: options.Tags = None,
    guide: Annotated[
        "Guide | None",
        Option(
            "A grammar or a file of trees. The search never prunes these trees, so the scores "
            "depend on later words too.",
            "GRAMMAR_OR_TREES",
            shell=str,
        ),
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
            gains the column `model`.
        grammar: A grammar whose exact surprisals are wanted, in place of a model's. `FILE:ORDER`
            chooses one of its word orders.
        column: The column of a table that holds the text, by name or number. Several columns are
            the regions of one sentence.
        group: Rows that agree in these columns are one sentence.
        position: The column that orders the rows of a sentence, if they are not in order.
        separator: The text that joins the cells of a sentence. By default it is a space, except
            where writing has none, as before a comma.
        by: What each row of the result is: a `token`, `word`, `region` or `sentence`.
        measures: Further values to give, such as `entropy`.
        unigram: With `by="sentence"`, a unigram model for the syntactic log-odds ratio, `slor`.
        context: Whether each sentence is read after all those before it.
        story: Each sentence is read after the earlier ones that agree with it in these columns.
        context_words: The model sees only this many words before each word.
        prompt: Words that come before every sentence, and are not scored.
        tokenize: Whether punctuation and English clitics are split off. By default this and the
            next two are as in the model's training text.
        lowercase: Whether the model reads the text in lower case.
        drop_punctuation: Whether punctuation is left out.
        mark_unknown: Add the column `unknown`, which marks the words that the model reads as
            `<unk>`. If the input is a table, the result always has it.
        start_token: Whether a pretrained model reads a start token first.
        start_with: That token. By default it is the one that began a document in pretraining.
        word_ends: Whether a word's surprisal under a pretrained model includes the cost of its
            ending there, as in Pimentel and Meister (2024) and Oh and Schuler (2024).
        masking: What a masked model hides: a token and the rest of its word (`word-l2r`, the
            default), or the token alone (`original`).
        tags: Whether given trees have part-of-speech tags to drop. By default this is guessed.
        guide: A grammar or some trees, which a syntactic model's search never prunes. A word's
            score then depends on later words too.
        batch_size: About this many sentences are scored at once.
        dtype: The number type of the model's weights.
        plugins: Python files that register the class of a saved model.
        device: Where the model runs: `auto`, `cpu` or `cuda:N`.
        beam_size: The number of hypotheses that a syntactic model keeps at each action. If
            neither this nor the next two are given, the beam is widened until the scores settle.
        word_beam_size: The number of hypotheses kept at each subword.
        fast_track: The number of hypotheses that read the next word whatever their rank.
        max_nt_run: The most phrases that a top-down model may open in a row.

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
        # A unigram model needs no context and no search, but it must read the same words.
        without_context = replace(stimuli, stories=None)
        unigram_model = load_model(unigram, device=device)
        unigram_method = Method(preparation=preparation, tags=tags)
        under_unigram = score_stimuli(without_context, unigram_model, unigram_method, by)

    def scores_of(opened: "LanguageModel") -> ModelScores:
        scored = score_stimuli(
            stimuli, opened, method, by, prompt=prompt, guide=guide, context_words=context_words
        )
        if under_unigram is not None:
            scored = list(map(with_slor, scored, under_unigram))
        return ModelScores(opened.name, opened.commit, scored, looks_ahead=guide is not None)

    if grammar is None:
        # Each model is loaded only when its turn comes, to save memory.
        openers = model_openers(model, grammars=None, device=device, dtype=dtype)
        models = [scores_of(opener()) for opener in openers]
    else:
        models = [scores_of(grammar_model(grammar))]
    # Plain sentences get a short table. It lacks the column that repeats the sentence, and marks
    # unknown words only if the user asks for that or has the words changed.
    left_out = []
    if column is None and by in ("word", "token"):
        marks_unknown = mark_unknown or tokenize or lowercase or drop_punctuation
        left_out = ["sentence"] if marks_unknown else ["sentence", "unknown"]
    table = surprisal_table(stimuli, models, by, left_out)

    def text(style: str) -> str | Iterable[str]:
        return delimited_text(table.header, table.rows, "," if style == "csv" else "\t")

    # Python gets a data frame, which keeps the input's column types, and the shell prints the text.
    return Result(value=partial(table.frame, sentences), text=text)
