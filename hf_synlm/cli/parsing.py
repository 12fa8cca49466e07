"""The command that parses a file of sentences."""

from typing import Annotated

from hf_synlm.cli import options
from hf_synlm.cli.models import BeamSize, Device, FastTrack, MaxRun, Sentences, WordBeamSize, _beam, _loaded
from hf_synlm.cli.options import emit, option
from hf_synlm.inputs.errors import InputError


def parse(
    file: Sentences,
    model: Annotated[str, option("A saved RNNG or SRNNG.", "NAME_OR_DIR")],
    device: Device = "auto",
    beam_size: BeamSize = 100,
    word_beam_size: WordBeamSize = 10,
    fast_track: FastTrack = 1,
    max_nt_run: MaxRun = None,
    out: options.OutFile = None,
) -> None:
    """Print an RNNG's best tree for each sentence, one a line."""
    from hf_synlm.trees.treebank import read_sentences_or_trees

    forest, _ = read_sentences_or_trees(file)
    beam = _beam(beam_size, word_beam_size, fast_track, max_nt_run)
    from hf_synlm.scoring.parsing import best_trees, can_search

    loaded, _, encoding = _loaded(model, device, "float32", forest)
    if encoding is None or not can_search(encoding):
        raise InputError(f"{model} is not an RNNG or another model of parser actions, so it cannot parse")
    emit("\n".join(best_trees(loaded, encoding, forest, beam)), out)


COMMANDS = (parse,)
