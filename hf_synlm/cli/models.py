"""The command that gives words their surprisal, and the options of all that apply a model to sentences."""

import csv
import io
from pathlib import Path
from typing import Annotated, Literal

import typer

from hf_synlm.cli import options
from hf_synlm.cli.options import emit, option

MODEL_HELP = "A saved model's folder, an ARPA file, or any causal LM on the Hub."
GRAMMAR_HELP = options.GRAMMAR_HELP + " FILE:ORDER sets the switches."
Sentences = Annotated[
    str, typer.Argument(metavar="FILE", help="One sentence a line, bracketed trees or CoNLL-U; - is standard input.")
]
Device = Annotated[str, option("Where the model runs.", "auto|cpu|cuda:N")]
Dtype = Annotated[Literal["float32", "bfloat16", "float16"], option("Of the model's weights.")]
BatchSize = Annotated[int, typer.Option(min=1, help="About so many sentences at once.")]
BeamSize = Annotated[int, option("Hypotheses that a syntactic model's search keeps at each step.")]
WordBeamSize = Annotated[int, option("Those that it keeps at each subword.")]
FastTrack = Annotated[
    int | None,
    option("Hypotheses that read the next subword whatever their rank.  [default: a tenth of the word beam]"),
]
MaxRun = Annotated[int | None, option("At most N top-down NT actions in a row; the paper's authors used 8.", "N")]
StartToken = Annotated[bool, option("Without it, a pretrained model's first token costs 0, as in Hu et al. (2020).")]
Tokenize = Annotated[bool, option("Split off punctuation and English clitics, as treebanks do.", None, "--tokenize")]
Lowercase = Annotated[bool, option("The model reads the text in lower case.", None, "--lowercase")]
DropPunctuation = Annotated[bool, option("Tokenize, and leave the punctuation out.", None, "--drop-punctuation")]


def surprisal(
    file: Sentences,
    model: Annotated[str | None, option(MODEL_HELP, "NAME_OR_DIR")] = None,
    grammar: Annotated[str | None, option(GRAMMAR_HELP, "FILE")] = None,
    column: Annotated[str | None, option("A table's column of text, or several for regions.", "NAME")] = None,
    group: Annotated[str | None, option("Rows that agree in these columns are one sentence.", "NAMES")] = None,
    position: Annotated[str | None, option("The column that orders such rows.  [default: the file]", "NAME")] = None,
    by: Annotated[Literal["word", "region", "sentence"], option("What each printed row sums.")] = "word",
    context: Annotated[bool, option("Read each sentence after all those before it.", None, "--context")] = False,
    story: Annotated[str | None, option("The same, among rows that agree in these columns.", "NAMES")] = None,
    prompt: Annotated[str, option("Words that come before every sentence, and are not scored.", "TEXT")] = "",
    tokenize: Tokenize = False,
    lowercase: Lowercase = False,
    drop_punctuation: DropPunctuation = False,
    mark_unknown: Annotated[bool, option("Add the column unknown to plain output.", None, "--mark-unknown")] = False,
    start_token: StartToken = True,
    word_ends: Annotated[bool, option("Charge a word for ending where it does (pretrained models).")] = True,
    tags: options.Tags = None,
    guide: Annotated[str | None, option("Trees that search keeps; scores look ahead.", "GRAMMAR_OR_TREES")] = None,
    batch_size: BatchSize = 32,
    dtype: Dtype = "float32",
    device: Device = "auto",
    beam_size: BeamSize = 100,
    word_beam_size: WordBeamSize = 100,
    fast_track: FastTrack = None,
    max_nt_run: MaxRun = None,
    table_format: Annotated[
        Literal["tsv", "csv"] | None, option("[default: tsv, or csv from a table to a .csv]", None, "--format")
    ] = None,
    out: options.OutFile = None,
) -> None:
    """Print each word's surprisal in bits, under a model or exactly under a grammar."""
    arguments = {name: value for name, value in locals().items() if name not in ("file", "table_format", "out")}
    from hf_synlm.scoring.surprisal import surprisal_rows

    header, rows, _ = surprisal_rows(Path(file), **arguments)
    is_csv = table_format == "csv" if table_format else column and out and out.suffix.lower() == ".csv"
    # Not `csv_text`, whose apostrophes would change the user's own cells.
    written = io.StringIO()
    csv.writer(written, delimiter="," if is_csv else "\t", lineterminator="\n").writerows([header, *rows])
    emit(written.getvalue(), out)


COMMANDS = (surprisal,)
