"""`synlm suite`"""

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

_SEVERAL = " Repeat it for several."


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
        str | None, Option("The column or key of a pair's good sentence.", "COLUMN")
    ] = None,
    bad: Annotated[
        str | None, Option("That of its bad sentence.  [default: the usual names]", "COLUMN")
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
        Option("The column that says which of those rows is good.  [default: label]", "COLUMN"),
    ] = None,
    rows: Annotated[
        str | Sequence[str] | None,
        Option("The order of such rows, if they have no labels.", "good,bad|bad,good", shell=str),
    ] = None,
    group: Annotated[
        str | None,
        Option(
            "Pairs make a suite for each value of this.  [default: UID, or else the file]", "COLUMN"
        ),
    ] = None,
    normalise: Annotated[
        Literal["tokens"] | None,
        Option("Compare a pair's sentences by bits a token.", names="--normalise --normalize"),
    ] = None,
    comparisons: Annotated[
        File | None,
        Option("Also write the tests of each two models: .csv, .tsv or .xlsx.", "FILE", shell=Path),
    ] = None,
    regions: Annotated[
        File | None,
        Option("Also write each item's regions: .csv, .tsv or .xlsx.", "FILE", shell=Path),
    ] = None,
    plot: Annotated[
        File | None,
        Option("Also draw the pairs or regions: .pdf, .svg or .png.", "FILE", shell=Path),
    ] = None,
    figure_width: Annotated[
        float | None, Option("The plot's width; 3.3 fits a column.", "INCHES")
    ] = None,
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
        model: One model as for `surprisal`, or a list. Each two are then compared as well.
        grammar: One grammar, or a list. The other arguments are the command's flags.

    Returns:
        A data frame with one row for each model, suite and prediction, and the totals. With
        several models, `p_against_MODEL` has the p-value of McNemar's test against that model.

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
    return Result(lambda: frame, partial(table_text, frame, tables))
