"""The command that scores test suites."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from hf_synlm.cli import models, options
from hf_synlm.cli.options import emit, option
from hf_synlm.cli.scores import TableFormat
from hf_synlm.inputs.errors import InputError
from hf_synlm.inputs.files import write_atomically

_PICTURES = ("pdf", "svg", "png")


def suite(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="SyntaxGym or BLiMP files, or folders.")],
    model: Annotated[list[str] | None, option(models.MODEL_HELP + " Repeat it for several.", "NAME_OR_DIR")] = None,
    grammar: Annotated[list[str] | None, option(models.GRAMMAR_HELP + " Repeat it for several.", "FILE")] = None,
    table_format: TableFormat = "table",
    regions: Annotated[Path | None, option("Also write each item's regions, as CSV or TSV.", "FILE")] = None,
    plot: Annotated[Path | None, option("Also draw surprisal by region: .pdf, .svg or .png.", "FILE")] = None,
    start_token: models.StartToken = True,
    tokenize: models.Tokenize = False,
    lowercase: models.Lowercase = False,
    drop_punctuation: models.DropPunctuation = False,
    batch_size: models.BatchSize = 32,
    dtype: models.Dtype = "float32",
    device: models.Device = "auto",
    beam_size: models.BeamSize = 100,
    word_beam_size: models.WordBeamSize = 100,
    fast_track: models.FastTrack = None,
    max_nt_run: models.MaxRun = None,
    out: options.OutFile = None,
) -> None:
    """Print models' accuracy on SyntaxGym and BLiMP test suites."""
    if not (model or grammar):
        raise InputError("give --model or --grammar")
    if plot and plot.suffix[1:].lower() not in _PICTURES:
        raise InputError(f"{plot}: a plot's name must end in .pdf, .svg or .png")
    from hf_synlm.report.tables import csv_text
    from hf_synlm.scoring.opening import beam_of, grammar_scorer, model_scorer
    from hf_synlm.scoring.scorers.base import Method
    from hf_synlm.scoring.stimuli.typed import Preparation
    from hf_synlm.scoring.suites.reading import read_suites
    from hf_synlm.scoring.suites.results import accuracies, accuracy_table, region_table, run_suites

    beam = beam_of(beam_size, word_beam_size, fast_track, max_nt_run)
    names = [part for name in model or () for part in ([name] if Path(name).exists() else name.split(","))]
    openers = [partial(model_scorer, name, device, dtype) for name in dict.fromkeys(names)]
    openers += [partial(grammar_scorer, name) for name in dict.fromkeys(grammar or ())]
    method = Method(start_token=start_token, batch_size=batch_size, beam=beam)
    how = Preparation(tokenize, lowercase, drop_punctuation)
    results = run_suites(read_suites(paths), openers, method, how, bool(regions or plot))
    frame = accuracies(results)
    shown = "text" if table_format == "table" else table_format
    emit(csv_text(frame) if shown == "csv" else getattr(accuracy_table(frame), shown)(), out)
    if regions:
        write_atomically(regions, csv_text(region_table(results), "\t" if regions.suffix.lower() == ".tsv" else ","))
    if plot:
        from hf_synlm.report.figure_files import write_figure
        from hf_synlm.scoring.suites.figure import regions_figure

        write_figure(partial(regions_figure, results), plot)


COMMANDS = (suite,)
