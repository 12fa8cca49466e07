"""The command that parses a file of sentences."""

from pathlib import Path
from typing import Annotated

from hf_synlm.cli import options
from hf_synlm.cli.models import BeamSize, Device, FastTrack, MaxRun, Sentences, WordBeamSize
from hf_synlm.cli.options import emit, option


def parse(
    file: Sentences,
    model: Annotated[str, option("A saved model of parser actions, such as rnng-td or 5gram-lc.", "NAME_OR_DIR")],
    guide: Annotated[str | None, option("Trees that the search never prunes.", "GRAMMAR_OR_TREES")] = None,
    device: Device = "auto",
    beam_size: BeamSize = 100,
    word_beam_size: WordBeamSize = 100,
    fast_track: FastTrack = None,
    max_nt_run: MaxRun = None,
    out: options.OutFile = None,
) -> None:
    """Print a syntactic model's best tree for each sentence, one a line."""
    arguments = {name: value for name, value in locals().items() if name not in ("file", "out")}
    from hf_synlm.scoring import parsing

    emit("\n".join(parsing.parse(Path(file), **arguments)), out)


COMMANDS = (parse,)
