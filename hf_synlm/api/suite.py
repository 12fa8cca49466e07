"""`synlm suite`"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from hf_synlm.api import options
from hf_synlm.api.command import Argument, Option, Result, command, table_result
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
    regions: Annotated[
        File | None,
        Option("Also write each item's regions: .csv, .tsv or .xlsx.", "FILE", shell=Path),
    ] = None,
    plot: Annotated[
        File | None,
        Option("Also draw surprisal by region: .pdf, .svg or .png.", "FILE", shell=Path),
    ] = None,
    figure_width: Annotated[
        float | None, Option("The plot's width; 3.3 fits a column.", "INCHES")
    ] = None,
    start_token: options.StartToken = True,
    masking: options.Masking = None,
    tokenize: options.Tokenize = None,
    lowercase: options.Lowercase = None,
    drop_punctuation: options.DropPunctuation = None,
    batch_size: options.BatchSize = 32,
    dtype: options.Dtype = "float32",
    device: options.Device = "auto",
    beam_size: options.BeamSize = None,
    word_beam_size: options.WordBeamSize = None,
    fast_track: options.FastTrack = None,
    max_nt_run: options.MaxRun = None,
) -> "Result[pd.DataFrame]":
    """Give models' accuracy on SyntaxGym suites and on minimal pairs, such as BLiMP's.

    `paths` is a file, a folder or a data frame of minimal pairs, or a list of them. `good` and `bad` name a pair's
    columns, if the names are unusual, and `group` a column that divides the pairs into suites. `model` and `grammar`
    are each one, as for `surprisal`, or a list.

    Returns a data frame with one row for each model, suite and prediction, and the totals. A masked model is
    scored by pseudo-log-likelihood, and the columns `quantity` and `masking` then say so.

    >>> suite("syntaxgym", model=["openai-community/gpt2", "my-lstm"])
    >>> suite("pairs.csv", model="openai-community/gpt2", good="correct", bad="violation", group="phenomenon")
    """
    if not (model or grammar):
        raise InputError("give --model or --grammar")
    if regions:
        require_writable_format(regions)
    if plot:
        from hf_synlm.reporting.figure_files import require_figure, write_figure

        require_figure(Path(plot), figure_width)
    from hf_synlm.data.preparation import Preparation
    from hf_synlm.evaluation.suites.files import read_suites
    from hf_synlm.evaluation.suites.pairs import PairLayout
    from hf_synlm.evaluation.suites.results import (
        accuracies,
        accuracy_table,
        region_table,
        run_suites,
    )
    from hf_synlm.models.language_model import Method
    from hf_synlm.models.loading import grammar_model, load_model

    beam = options.beam_of(beam_size, word_beam_size, fast_track, max_nt_run)
    openers = [partial(load_model, name, device=device, dtype=dtype) for name in _each_once(model)]
    openers += [partial(grammar_model, name) for name in _each_once(grammar)]
    preparation = Preparation(
        tokenize=tokenize, lowercase=lowercase, drop_punctuation=drop_punctuation
    )
    method = Method(
        preparation=preparation,
        start_token=start_token,
        masking=masking,
        batch_size=batch_size,
        beam=beam,
    )
    layout = PairLayout(
        good=good, bad=bad, column=column, label=label, rows=rows, prefix=prefix, group=group
    )
    suites = read_suites(paths, layout)
    outcomes = run_suites(suites, openers, method, bool(regions or plot))
    if regions:
        write_table(regions, *frame_rows(region_table(outcomes)))
    if plot:
        from hf_synlm.evaluation.suites.figure import regions_figure

        write_figure(partial(regions_figure, outcomes), Path(plot), figure_width)
    frame = accuracies(outcomes)
    return table_result(frame, partial(accuracy_table, frame))


def _each_once(given: Any) -> list[Any]:
    """Of one, a sequence or a comma list. A model and its tokenizer are one."""
    is_pair = isinstance(given, tuple) and len(given) == 2 and hasattr(given[0], "config")
    items = (
        given
        if isinstance(given, list | tuple) and not is_pair
        else []
        if given is None
        else [given]
    )
    found: list[Any] = []
    for item in items:
        is_comma_list = isinstance(item, str) and not Path(item.partition(":")[0]).exists()
        found += [
            part for part in (item.split(",") if is_comma_list else [item]) if part not in found
        ]
    return found
