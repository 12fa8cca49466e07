"""The folder that `train` writes. Only our files in it are replaced, unless the user says so.

A file is "ours" if the folder's manifest, `.saved.json`, has its digest. That shows that hf_synlm
wrote it, and that nobody has changed it since.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from itertools import count
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from hf_synlm.io.errors import error_at
from hf_synlm.io.files import write_atomically
from hf_synlm.io.notes import note_at
from hf_synlm.io.output_folder import Digests, OutputFolder
from hf_synlm.io.overwriting import MODEL_FILES, model_files
from hf_synlm.io.writing import locked
from hf_synlm.reporting.cards import CARD_NAMES
from hf_synlm.training.run_clm.flags import Flags
from hf_synlm.training.run_clm.resumption import STATE_FILE, checkpoints_in
from hf_synlm.training.run_clm.upgrade import unlisted_files

# The model's card takes its second name where the user has a README of their own.
CARD, SECOND_CARD = CARD_NAMES
_MANIFEST_FORMAT = 1
# These also match the names that our files get when the user has taken the usual ones.
_RESULT_FILES = ("*_results*.json", "trainer_state*.json")


class ModelFolder(OutputFolder):
    """A trained model's folder, at `path`.

    `require_free` has made sure that any model in it may be replaced. The model and its results are
    saved at different times. Each save removes those of our older files that its `keeps` rejects.
    """

    manifest_name = ".saved.json"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # Earlier releases wrote no manifest, or one that lacked some files. Those are ours too.
        if not self.manifest.exists():
            self.digests = unlisted_files(path, has_manifest=False)
        elif "format_version" not in json.loads(self.manifest.read_bytes()):
            self.digests |= unlisted_files(path, has_manifest=True)

    def manifest_text(self, digests: Digests) -> str:
        """Return the content of a manifest that lists `digests`."""
        manifest = {"format_version": _MANIFEST_FORMAT, "files": digests}
        return json.dumps(manifest, indent=1, sort_keys=True) + "\n"

    def name_instead_of(self, name: str) -> str:
        """Return where a new file goes when its `name` is taken."""
        if any(fnmatch(name, pattern) for pattern in MODEL_FILES):
            return name  # a model loads only under its files' usual names
        if name != CARD:
            return super().name_instead_of(name)
        text = f"this is not as hf_synlm wrote it, so it stays, and the card is {SECOND_CARD}"
        note_at(self.path / CARD, None, text)
        return super().name_instead_of(SECOND_CARD) if self.is_taken(SECOND_CARD) else SECOND_CARD

    @property
    def our_files(self) -> list[str]:
        """The names of the files that are as we wrote them."""
        return [name for name in self.digests if self.is_ours(name)]

    @contextmanager
    def replacing_model(self) -> Iterator[Path]:
        """Give a draft folder, whose files then take the place of the model and its card."""
        # Another model's weights would be loaded in place of the new ones, or beside them. So
        # they are made ours, and `replacing` removes them.
        for path in model_files(self.path):
            if ".safetensors" in path.suffixes or path.name == "adapter_config.json":
                self.digests[path.name] = None  # None stands for any content
        with self.replacing(keeps=_is_result_file) as draft, naming_the_file(draft, self.path):
            yield draft

    def save_training_results(self, metrics: dict[str, Any], state: Any) -> None:
        """Save a training's `metrics` and the Trainer's `state`, in place of earlier results."""
        with self.replacing(keeps=lambda name: not _is_result_file(name)) as draft:
            _write_json(draft / "train_results.json", metrics)
            _write_json(draft / "all_results.json", metrics)
            with naming_the_file(draft, self.path):
                state.save_to_json(str(draft / STATE_FILE))

    def save_evaluation_results(self, metrics: dict[str, Any]) -> None:
        """Save an evaluation's `metrics`. all_results.json also has those of the training."""
        of_training = {}
        for name in self.digests:
            # The file is train_results.new.json if the user has taken the usual name.
            if name.startswith("train_results") and self.is_ours(name):
                with suppress(ValueError):  # a damaged file must not stop the saving
                    of_training = json.loads((self.path / name).read_bytes())
        renewed = ("eval_results", "all_results")
        with self.replacing(keeps=lambda name: not name.startswith(renewed)) as draft:
            _write_json(draft / "eval_results.json", metrics)
            _write_json(draft / "all_results.json", of_training | metrics)


def _is_result_file(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in _RESULT_FILES)


def _write_json(path: Path, values: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(values, indent=4, sort_keys=True))


@contextmanager
def naming_the_file(written: Path, folder: Path) -> Iterator[None]:
    """Say which file could not be saved. On a full disk, no library's error names the file.

    Args:
        written: The folder that is being written.
        folder: The folder that the message names.
    """
    try:
        yield
    except Exception as error:
        # A failed write is a RuntimeError in torch, and a plain Exception in `tokenizers`.
        is_of_saving = isinstance(error, OSError | SafetensorError | RuntimeError)
        if not is_of_saving and type(error) is not Exception:
            raise
        # If the error names no file, the one that was written last is taken to have failed.
        # A SafetensorError can only be about the weights.
        newest = max(written.glob("*"), key=lambda path: path.stat().st_mtime_ns, default=written)
        path = Path(getattr(error, "filename", None) or newest)
        name = "model.safetensors" if isinstance(error, SafetensorError) else path.name
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise OSError(
            f"{folder / name}: cannot be saved ({cause}); what was saved before is unchanged"
        ) from error


@contextmanager
def reserved(flags: Flags) -> Iterator[Callable[[], None]]:
    """Lock the output folder that `flags` name, and check under the lock that it is free.

    Yields:
        A function to call when all checks have passed and the training begins. Until then, an
        `InputError` undoes all changes to the folder. Afterwards they stay, so that a failed
        upload does not take the trained model with it.
    """
    with locked(flags.out) as changes:
        require_free(flags)

        def begin_training() -> None:
            changes.keep()
            if not _resumes_in_place(flags):
                _set_aside_checkpoints(flags.out)

        yield begin_training


def require_free(flags: Flags) -> None:
    """Refuse an output folder in which the run that `flags` describe would lose a file.

    A model that is there may be evaluated or resumed, and is replaced only if the user says so.
    """
    out = flags.out
    folder = ModelFolder(out)
    _require_inputs_kept(flags)
    _require_folders_kept(flags)
    if flags.options.overwrite_output_dir or _evaluates_in_place(flags):
        return
    found = model_files(out)
    checkpoints = checkpoints_in(out)
    cure = "choose another --output_dir, or give --overwrite_output_dir"
    if _resumes_in_place(flags):
        found = [path for path in found if not folder.is_ours(path.name)]
        cure = "move it, or give --overwrite_output_dir"
    elif checkpoints:
        found += checkpoints
        cure += ", or --resume_from_checkpoint latest"
    if found:
        raise error_at(out, None, f"holds {found[0].name} already; {cure}")


def _require_inputs_kept(flags: Flags) -> None:
    """Refuse to save over a file that the command reads, even with --overwrite_output_dir."""
    options = flags.options
    settings_file, data_files = flags.file, options.files.values()
    named = [settings_file, options.config_name, *data_files]
    inputs = [Path(name) for name in named if name and Path(name).is_file()]
    for path in model_files(flags.out):
        if path.is_file() and any(path.samefile(read) for read in inputs):
            cause = "this is an input of the command, and the saved model would overwrite it"
            raise error_at(path, None, f"{cause}; rename it, or choose another --output_dir")


def _require_folders_kept(flags: Flags) -> None:
    """Refuse a folder named like a checkpoint, which the Trainer would delete as an old one."""
    if not (flags.training.do_train and flags.training.save_total_limit):
        return
    ours = checkpoints_in(flags.out)
    for path in sorted(flags.out.glob("checkpoint-*")):
        if path.is_dir() and path not in ours:
            cause = "--save_total_limit would take this for an old checkpoint, and delete it"
            raise error_at(path, None, f"{cause}; rename it")


def _resumes_in_place(flags: Flags) -> bool:
    if flags.resumed is None:
        return False
    return flags.resumed.folder.resolve().parent == flags.out.resolve()


def _evaluates_in_place(flags: Flags) -> bool:
    """Whether the run only evaluates the folder's own model, or one of its checkpoints."""
    if flags.training.do_train or not flags.options.model_name_or_path:
        return False
    opened = Path(flags.options.model_name_or_path).resolve()
    out = flags.out.resolve()
    # To upload a checkpoint is to save it first, in place of the folder's model.
    return opened == out or (opened.parent == out and not flags.training.push_to_hub)


def _set_aside_checkpoints(out: Path) -> None:
    """Move a replaced training's checkpoints, which would pass for the new one's on resuming."""
    checkpoints = checkpoints_in(out)
    if not checkpoints:
        return
    places = (out / f"replaced-{number}" for number in count(1))
    aside = next(place for place in places if not place.exists())
    aside.mkdir()
    for path in checkpoints:
        path.rename(aside / path.name)
    note_at(out, None, f"the checkpoints of the training before are now in {aside.name}")
