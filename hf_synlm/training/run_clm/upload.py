"""Uploading a trained model to the Hub."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi
from transformers import TrainerCallback

from hf_synlm.io.errors import InputError
from hf_synlm.io.files import write_atomically
from hf_synlm.io.notes import note
from hf_synlm.training.run_clm.flags import Flags
from hf_synlm.training.run_clm.output import ModelFolder
from hf_synlm.training.run_clm.resumption import STATE_FILE

_LOG_FILES = "runs/*/events.out.tfevents.*"  # TensorBoard's
# An upload lists the files that it takes. This is a second guard against pickles and checkpoints.
_NEVER_UPLOADED = ("checkpoint-*", "*.bin", "*.pt", "*.pth")
_BYTES_AT_ONCE = 1 << 24


class HubUploader(TrainerCallback):
    """A callback that uploads to the Hub only the files that hf_synlm saved.

    The Trainer's own upload would take the user's files too, and a pickle. This one makes the
    repository at once, so that a wrong name or token shows before the training.

    Args:
        flags: The flags of the run.
    """

    def __init__(self, flags: Flags) -> None:
        self.training = flags.training
        self.token = flags.hub_token
        self.out = flags.out
        self.repository = self.training.hub_model_id or self.out.absolute().name
        with self._refusing_in_one_line():
            made = HfApi().create_repo(
                self.repository,
                token=self.token,
                private=self.training.hub_private_repo,
                exist_ok=True,
            )
        self.repository = made.repo_id
        if self.training.hub_strategy in ("checkpoint", "all_checkpoints"):
            note("checkpoints are uploaded without the state of the optimiser, which is a pickle")

    def on_save(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        """Upload the model of the checkpoint that the Trainer has just saved.

        Args:
            args: The Trainer's arguments, whose `hub_strategy` says what is uploaded. `end` means
                nothing yet, and `every_save` the model. `checkpoint` adds the checkpoint in place
                of the last one, and `all_checkpoints` adds it under its own name.
            state: The Trainer's state, whose step names the checkpoint.
            control: Not used. A failed upload never stops the training.
        """
        if args.hub_strategy == "end":
            return
        checkpoint = self.out / f"checkpoint-{state.global_step}"
        # The output folder is what gets uploaded, so the checkpoint's model is copied there first.
        # It goes into a draft folder, whose files replace the old model when the block ends.
        with ModelFolder(self.out).replacing_model() as draft:
            for name in ModelFolder(checkpoint).our_files:
                write_atomically(draft / name, _parts_of(checkpoint / name))
        message = f"Training in progress, step {state.global_step}"
        try:
            self.upload(message)
            if args.hub_strategy != "every_save":
                place = "last-checkpoint" if args.hub_strategy == "checkpoint" else checkpoint.name
                self.upload(f"{message}, checkpoint", checkpoint, place)
        except InputError as error:
            note(f"{error}; the training goes on")

    def upload(
        self, message: str, checkpoint: Path | None = None, place: str | None = None
    ) -> None:
        """Upload the output folder, or a checkpoint.

        Args:
            message: The message of the commit.
            checkpoint: The checkpoint's folder, or None for the output folder.
            place: The folder in the repository that the checkpoint goes to.
        """
        folder = checkpoint or self.out
        # `our_files` are those that hf_synlm saved, and that nobody has changed since.
        patterns = [glob.escape(name) for name in ModelFolder(folder).our_files]
        patterns.append(STATE_FILE if checkpoint else _LOG_FILES)  # the Trainer writes these
        with self._refusing_in_one_line():
            HfApi().upload_folder(
                repo_id=self.repository,
                folder_path=str(folder),
                path_in_repo=place,
                commit_message=message,
                token=self.token,
                revision=self.training.hub_revision,
                allow_patterns=patterns,
                ignore_patterns=list(_NEVER_UPLOADED),
            )

    @contextmanager
    def _refusing_in_one_line(self) -> Iterator[None]:
        """Turn any error into an `InputError` of one line, which never shows the user's token."""
        try:
            yield
        except Exception as error:  # its class depends on which HTTP library the Hub's client uses
            cause = " ".join(str(error).split()) or type(error).__name__
            if self.token:
                cause = cause.replace(self.token, "TOKEN")
            raise InputError(f"cannot upload to {self.repository}: {cause}") from None


def _parts_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(_BYTES_AT_ONCE), b"")
