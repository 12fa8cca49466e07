"""What `train` writes: its folder, and the upload of that to the Hub."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from itertools import count
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi
from safetensors import SafetensorError
from transformers import TrainerCallback

from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.notes import note, note_at
from hf_synlm.io.output_folder import OutputFolder
from hf_synlm.io.overwriting import MODEL_FILES, model_files
from hf_synlm.reporting.cards import MODEL_TAG
from hf_synlm.training.run_clm.flags import Flags

CARD, SECOND_CARD = "README.md", "model_card.md"
_RESULT_FILES = (
    "all_results.json",
    "train_results.json",
    "eval_results.json",
    "trainer_state.json",
)
_LOG_FILES = "runs/*/events.out.tfevents.*"
# No pattern above takes these. They are named too, so that widening those patterns can never let one through.
_NEVER_UPLOADED = ("checkpoint-*", "*.bin", "*.pt", "*.pth")


class ModelFolder(OutputFolder):
    """A trained model's folder. `require_free` has made sure that any model in it may be replaced."""

    manifest_name = ".saved.json"

    def __init__(self, path: Path) -> None:
        cards = [name for name in (CARD, SECOND_CARD) if _is_our_card(path / name)]
        super().__init__(path, known=dict.fromkeys(cards))
        # Another model's weights would be loaded in place of the new ones, or beside them.
        self.digests |= dict.fromkeys(
            file.name for file in model_files(path) if ".safetensors" in file.suffixes
        )

    @property
    def card_name(self) -> str:
        if not self.is_taken(CARD):
            return CARD
        note_at(
            self.path / CARD,
            None,
            f"this is not as hf_synlm wrote it, so it stays, and the card is {SECOND_CARD}",
        )
        return SECOND_CARD

    def name_instead_of(self, name: str) -> str:
        """A model loads only under its files' usual names."""
        return super().name_instead_of(name) if name in (CARD, SECOND_CARD) else name

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        with super().replacing() as draft, naming_the_file(draft, self.path):
            yield draft


def _is_our_card(path: Path) -> bool:
    return path.is_file() and f"\n- {MODEL_TAG}\n".encode() in path.read_bytes().replace(b"\r", b"")


@contextmanager
def naming_the_file(written: Path, folder: Path) -> Iterator[None]:
    """Say which file could not be saved. On a full disk each library raises its own error, and none names the file."""
    try:
        yield
    except Exception as error:  # `tokenizers` raises nothing narrower
        if (
            not isinstance(error, OSError | SafetensorError | RuntimeError)
            and type(error) is not Exception
        ):
            raise
        newest = max(written.glob("*"), key=lambda path: path.stat().st_mtime_ns, default=written)
        path = Path(getattr(error, "filename", None) or newest)
        name = "model.safetensors" if isinstance(error, SafetensorError) else path.name
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise OSError(
            f"{folder / name}: cannot be saved ({cause}); what was saved before is unchanged"
        ) from error


def resumes_in_place(flags: Flags, resumed: str | None) -> bool:
    """Whether the training goes on from a checkpoint that is inside its output folder."""
    return (
        resumed is not None
        and Path(resumed).resolve().parent == Path(flags.training.output_dir).resolve()
    )


def require_free(flags: Flags, resumed: str | None) -> None:
    """Refuse a folder that holds a model, unless that is to be overwritten, resumed (from `resumed`) or evaluated."""
    options, training = flags.options, flags.training
    out = Path(training.output_dir)
    opened = Path(options.model_name_or_path).resolve() if options.model_name_or_path else None
    is_evaluated = (
        not training.do_train and opened is not None and out.resolve() in (opened, opened.parent)
    )
    is_evaluated &= (
        not training.push_to_hub or opened == out.resolve()
    )  # to upload a model is to save it first
    if options.overwrite_output_dir or resumes_in_place(flags, resumed) or is_evaluated:
        return
    checkpoints = sorted(out.glob("checkpoint-*"))
    if found := [*model_files(out), *checkpoints]:
        choices = "give --overwrite_output_dir" + (
            ", or --resume_from_checkpoint latest" if checkpoints else ""
        )
        raise error_at(
            out, None, f"holds {found[0].name} already; choose another --output_dir, or {choices}"
        )


def set_aside_checkpoints(out: Path) -> None:
    """Move the checkpoints of a training that is replaced, which would pass for the new one's when it is resumed."""
    if checkpoints := sorted(out.glob("checkpoint-*")):
        aside = next(
            path for number in count(1) if not (path := out / f"replaced-{number}").exists()
        )
        aside.mkdir()
        for path in checkpoints:
            path.rename(aside / path.name)
        note_at(out, None, f"the checkpoints of the training before are now in {aside.name}")


class HubUploader(TrainerCallback):
    """Uploads the model's files alone. The Trainer's upload would take the user's files too, and a pickle.

    It makes the repository at once, so that a wrong name or token shows before the training.
    """

    def __init__(self, flags: Flags, tokenizer: Any, card_name: str) -> None:
        self.training, self.token, self.out = (
            flags.training,
            flags.hub_token,
            Path(flags.training.output_dir),
        )
        self.model_files = [*MODEL_FILES, *tokenizer.vocab_files_names.values(), card_name]
        self.repository = self.training.hub_model_id or self.out.absolute().name
        with self._refusing_in_one_line():
            private = self.training.hub_private_repo
            made = HfApi().create_repo(
                self.repository, token=self.token, private=private, exist_ok=True
            )
        self.repository = made.repo_id
        if self.training.hub_strategy in ("checkpoint", "all_checkpoints"):
            note("checkpoints are uploaded without the state of the optimiser, which is a pickle")

    def on_save(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if args.hub_strategy == "end":
            return
        checkpoint = self.out / f"checkpoint-{state.global_step}"
        message = f"Training in progress, step {state.global_step}"
        with ModelFolder(self.out).replacing() as draft:
            for path in checkpoint.iterdir():
                if any(fnmatch(path.name, pattern) for pattern in self.model_files):
                    shutil.copyfile(path, draft / path.name)
        try:
            self.upload(message)
            if args.hub_strategy != "every_save":
                place = "last-checkpoint" if args.hub_strategy == "checkpoint" else checkpoint.name
                self.upload(f"{message}, checkpoint", checkpoint, place)
        except InputError as error:
            note(f"{error}; the training goes on")

    def upload(self, message: str, folder: Path | None = None, place: str | None = None) -> None:
        with self._refusing_in_one_line():
            HfApi().upload_folder(
                repo_id=self.repository,
                folder_path=str(folder or self.out),
                path_in_repo=place,
                commit_message=message,
                token=self.token,
                revision=self.training.hub_revision,
                allow_patterns=[*self.model_files, *_RESULT_FILES, _LOG_FILES],
                ignore_patterns=list(_NEVER_UPLOADED),
            )

    @contextmanager
    def _refusing_in_one_line(self) -> Iterator[None]:
        try:
            yield
        except (
            Exception
        ) as error:  # the Hub's client raises those of whichever HTTP library its version uses
            cause = " ".join(str(error).split()) or type(error).__name__
            cause = cause.replace(self.token, "TOKEN") if self.token else cause
            raise InputError(f"cannot upload to {self.repository}: {cause}") from None
