"""The folder that run_clm.py writes. A model that is there is replaced only if asked, and then whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from safetensors import SafetensorError

from hf_synlm.io.errors import error_at
from hf_synlm.io.notes import note_at
from hf_synlm.io.overwriting import model_files
from hf_synlm.training.run_clm.arguments import Flags


def is_resuming(flags: Flags, resumed: str | None) -> bool:
    """Whether the training goes on from a checkpoint of its own folder."""
    return resumed is not None and Path(resumed).resolve().parent == Path(flags.training.output_dir).resolve()


def require_free(flags: Flags, resumed: str | None) -> None:
    """`resumed` is the checkpoint that the training goes on from."""
    arguments, training = flags.arguments, flags.training
    out = Path(training.output_dir)
    opened = Path(arguments.model_name_or_path).resolve() if arguments.model_name_or_path else None
    is_evaluated = not training.do_train and opened is not None and out.resolve() in (opened, opened.parent)
    is_evaluated &= not training.push_to_hub or opened == out.resolve()  # to upload a model is to save it first
    if arguments.overwrite_output_dir or is_resuming(flags, resumed) or is_evaluated:
        return
    if found := [*model_files(out), *sorted(out.glob("checkpoint-*"))]:
        choices = "give --overwrite_output_dir" + ", or --resume_from_checkpoint latest" * any(out.glob("checkpoint-*"))
        raise error_at(out, None, f"holds {found[0].name} already; choose another --output_dir, or {choices}")


def set_aside_checkpoints(out: Path) -> None:
    """Those of a training that is replaced would pass for the new one's, when it is resumed."""
    if checkpoints := sorted(out.glob("checkpoint-*")):
        aside = next(path for number in count(1) if not (path := out / f"replaced-{number}").exists())
        aside.mkdir()
        for path in checkpoints:
            path.rename(aside / path.name)
        note_at(out, None, f"the checkpoints of the training before are now in {aside.name}")


@contextmanager
def replacing_model(folder: Path) -> Iterator[Path]:
    """A draft folder to save in, whose files take the place of the old model's once all are written."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=folder) as name:
        draft = Path(name)
        with naming_the_file(draft, folder):
            yield draft
        stale = [path for path in model_files(folder) if not (draft / path.name).exists() and _is_weights(path)]
        for path in sorted(draft.iterdir(), key=lambda path: path.name == "config.json"):
            path.replace(folder / path.name)
        for path in stale:
            path.unlink()


def _is_weights(path: Path) -> bool:
    """Those of another model would be loaded in place of the new ones, or beside them."""
    return ".safetensors" in path.suffixes


@contextmanager
def naming_the_file(written: Path, folder: Path) -> Iterator[None]:
    """On a full disk, each library raises an error of its own, and none says which file it was writing."""
    try:
        yield
    except Exception as error:  # `tokenizers` raises nothing narrower
        if not isinstance(error, OSError | SafetensorError | RuntimeError) and type(error) is not Exception:
            raise
        newest = max(written.glob("*"), key=lambda path: path.stat().st_mtime_ns, default=written)
        path = Path(getattr(error, "filename", None) or newest)
        name = "model.safetensors" if isinstance(error, SafetensorError) else path.name
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise OSError(f"{folder / name}: cannot be saved ({cause}); what was saved before is unchanged") from error
