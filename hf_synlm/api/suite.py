"""The command `synlm suite`, which tests models on minimal pairs and SyntaxGym suites."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from hf_synlm.api import options
from hf_synlm.api.command import Argument, Option, Result, command, table_text
from hf_synlm.api.options import File
from hf_synlm.io.errors import InputError
from hf_synlm.io.table_formats import frame_rows, require_writable_format, write_table

if TYPE_CHECKING:
    import pandas as pd

    from hf_synlm.grammar.pcfg import Grammar
    from hf_synlm.models.loading import Model

_SEVERAL = " Repeat the flag for several."


@command
def suite(
    paths: Annotated[
        "File | pd.DataFrame | Sequence[File | pd.DataFrame]",
        Argument(
            "SyntaxGym files, minimal pairs as JSON or a table, or folders of them.",
            "PATH...",
            shell=list[str],
        ),
    ],
    model: Annotated[
        "Model | Sequence[Model] | None",
        Option(options.MODEL_HELP + _SEVERAL, "NAME_OR_DIR", shell=list[str]),
    ] = None,
    *,
    grammar: Annotated[
        "File | Grammar | Sequence[File | Grammar] | None",
        Option(options.ORDERED_GRAMMAR_HELP + _SEVERAL, "FILE", shell=list[str]),
    ] = None,
    good: Annotated[
        str | None, Option("The column or key of a pair's acceptable sentence.", "COLUMN")
    ] = None,
    bad: Annotated[
        str | None,
        Option(
            "The column or key of its unacceptable sentence.  "
            "[default: both are found by their usual names]",
            "COLUMN",
        ),
    ] = None,
    prefix: Annotated[
        str | None, Option("The column of words that come before both sentences.", "COLUMN")
    ] = None,
    column: Annotated[
        str | None,
        Option("The column of sentences, if a pair is two rows.  [default: sentence]", "COLUMN"),
    ] = None,
    label: Annotated[
        str | None,
        Option("The column that says which of the two rows is good.  [default: label]", "COLUMN"),
    ] = None,
    rows: Annotated[
        str | Sequence[str] | None,
        Option(
            "The order of a pair's two rows, if they have no labels.",
            "good,bad|bad,good",
            shell=str,
        ),
    ] = None,
    group: Annotated[
        str | None,
        Option(
            "Make one suite of pairs for each value of this column.  "
            "[default: UID, or else one suite for each file]",
            "COLUMN",
        ),
    ] = None,
    normalise: Annotated[
        Literal["tokens"] | None,
        Option("Compare a pair's sentences by bits per token.", names="--normalise --normalize"),
    ] = None,
    comparisons: Annotated[
        File | None,
        Option(
            "Also write the tests between each two models to this .csv, .tsv or .xlsx file.",
            "FILE",
            shell=Path,
        ),
    ] = None,
    regions: Annotated[
        File | None,
        Option(
            "Also write the surprisal of each item's regions to this .csv, .tsv or .xlsx file.",
            "FILE",
            shell=Path,
        ),
    ] = None,
    plot: options.Plot = None,
    figure_width: options.FigureWidth = None,
    start_token: options.StartToken = True,
    start_with: options.StartWith = None,
    masking: options.Masking = None,
    tokenize: options.Tokenize = None,
    lowercase: options.Lowercase = None,
    drop_punctuation: options.DropPunctuation = None,
    batch_size: options.BatchSize = 32,
    dtype: options.Dtype = "float32",
    plugins: options.ModelPlugins = None,
    device: options.Device = "auto",
    beam_size: options.BeamSize = None,
    word_beam_size: options.WordBeamSize = None,
    fast_track: options.FastTrack = None,
    max_nt_run: options.MaxRun = None,
) -> "Result[pd.DataFrame]":
    """Give models' accuracy on SyntaxGym suites and on minimal pairs, such as BLiMP's.

    >>> suite("syntaxgym", model=["openai-community/gpt2", "my-lstm"])
    >>> suite("pairs.csv", model="openai-community/gpt2", good="correct", bad="violation")

    Args:
        paths: A file, a folder or a data frame of minimal pairs, or a list of them.
        model: One model as for `surprisal`, or a list, whose models are also compared in pairs.
        grammar: A grammar to test as if it were a model, or a list of grammars.
        good: The column or key of a pair's acceptable sentence.
        bad: The column or key of its unacceptable sentence. By default, both are found by their
            usual names.
        prefix: The column of words that come before both sentences.
        column: The column of sentences, if a pair is two rows.
        label: The column that says which of the two rows is good.
        rows: The order of two rows that have no labels: `good,bad` or `bad,good`.
        group: The column whose values each make one suite of pairs. By default it is BLiMP's `UID`,
            and a file without that is one suite.
        normalise: With `tokens`, a pair's sentences are compared by bits per token.
        comparisons: A .csv, .tsv or .xlsx file for the tests between each two models.
        regions: A .csv, .tsv or .xlsx file for the surprisal of each item's regions.
        plot: A .pdf, .png or .svg file for a figure of the pairs or regions.
        figure_width: The figure's width in inches.
        start_token: Whether a pretrained model reads a start token first. Without one, the first
            token costs 0 bits, as in Hu et al. (2020).
        start_with: That token. By default it is the one that began a document in pretraining.
        masking: What a masked model hides: a token and the rest of its word (`word-l2r`, the
            default), or the token alone (`original`).
        tokenize: Whether punctuation and English clitics are split off. By default this and the
            next two are as in the model's training text.
        lowercase: Whether the model reads the text in lower case.
        drop_punctuation: Whether punctuation is left out.
        batch_size: About this many sentences are scored at once.
        dtype: The number type of the model's weights.
        plugins: Python files that register the class of a saved model.
        device: Where the model runs: `auto`, `cpu` or `cuda:N`.
        beam_size: The number of hypotheses that a syntactic model keeps at each action. Without
            this and the next two, the beam is widened until the scores hardly change.
        word_beam_size: The number of hypotheses kept at each subword.
        fast_track: The number of hypotheses that read the next word whatever their rank.
        max_nt_run: The most phrases that a top-down model may open in a row.

    Returns:
        A data frame with one row for each model, suite and prediction, and the totals. A
        prediction is a comparison of surprisals that each item should pass. With several models,
        `p_against_MODEL` has the p-value of McNemar's test against that model.

    Raises:
        InputError: If a suite is faulty, or a model cannot be opened.
    """
    from hf_synlm.data.preparation import Preparation
    from hf_synlm.evaluation.model_list import model_openers
    from hf_synlm.evaluation.suites import results
    from hf_synlm.evaluation.suites.comparisons import (
        compare_models,
        comparison_table,
        with_p_values,
    )
    from hf_synlm.evaluation.suites.files import read_suites
    from hf_synlm.evaluation.suites.pairs import PairLayout
    from hf_synlm.models.language_model import Method
    from hf_synlm.search.beam import beam_of

    if not (model or grammar):
        raise InputError("give --model or --grammar")
    for table_file in filter(None, [regions, comparisons]):
        require_writable_format(table_file)
    if plot:
        from hf_synlm.reporting.figure_files import require_figure, write_figure

        require_figure(Path(plot), figure_width)
    preparation = Preparation(
        tokenize=tokenize, lowercase=lowercase, drop_punctuation=drop_punctuation
    )
    options.load_plugins(plugins)
    method = Method(
        preparation=preparation,
        start_token=start_token,
        start_with=start_with,
        masking=masking,
        batch_size=batch_size,
        beam=beam_of(beam_size, word_beam_size, fast_track, max_nt_run),
    )
    layout = PairLayout(
        good=good, bad=bad, column=column, label=label, rows=rows, prefix=prefix, group=group
    )
    suites = results.normalised(read_suites(paths, layout), normalise)
    # Each opener is a function that loads a model, so that they are loaded one at a time.
    openers = model_openers(model, grammar, device=device, dtype=dtype)
    if comparisons and len(openers) < 2:
        raise InputError("--comparisons needs two or more models")
    outcomes = results.run_suites(suites, openers, method, keeps_regions=bool(regions or plot))

    frame = results.accuracies(outcomes)
    tables = [results.accuracy_table(frame)]
    if len(outcomes) > 1:
        compared = compare_models(outcomes)
        frame = with_p_values(frame, compared)
        tables.append(comparison_table(compared))
        if comparisons:
            write_table(comparisons, *frame_rows(compared))
    if regions:
        write_table(regions, *frame_rows(results.region_table(outcomes)))
    if plot:
        from hf_synlm.evaluation.suites.figure import suites_figure

        write_figure(partial(suites_figure, outcomes), Path(plot), figure_width)
    return Result(value=lambda: frame, text=partial(table_text, frame, tables))
