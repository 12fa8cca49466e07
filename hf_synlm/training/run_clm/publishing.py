"""Uploading a model to the Hub.

The Trainer's own upload takes the whole folder, with the user's files in it, and a pickle of its arguments.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi
from transformers import TrainerCallback

from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.io.overwriting import MODEL_FILES

_RESULT_FILES = (
    "all_results.json", "train_results.json", "eval_results.json", "trainer_state.json", "runs/*/events.out.tfevents.*",
)  # fmt: skip
# Already outside the patterns above. Named too, so that widening those can never let one through.
_NEVER = ("checkpoint-*", "*.bin", "*.pt", "*.pth")


class Publisher(TrainerCallback):
    """It makes the repository at once, so that a wrong name or token shows before the training."""

    def __init__(self, training: Any, token: str | None, tokenizer: Any, card_name: str) -> None:
        self.training, self.token, self.out = training, token, Path(training.output_dir)
        self.model_files = [*MODEL_FILES, *tokenizer.vocab_files_names.values(), card_name]
        self.repository = training.hub_model_id or self.out.absolute().name
        with self._reaching():
            private = training.hub_private_repo
            self.repository = HfApi().create_repo(self.repository, token=token, private=private, exist_ok=True).repo_id
        if training.hub_strategy in ("checkpoint", "all_checkpoints"):
            note("checkpoints are uploaded without the state of the optimiser, which is a pickle")

    def on_save(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if args.hub_strategy == "end":
            return
        checkpoint = self.out / f"checkpoint-{state.global_step}"
        message = f"Training in progress, step {state.global_step}"
        for path in checkpoint.iterdir():
            if any(fnmatch(path.name, pattern) for pattern in self.model_files):
                shutil.copyfile(path, self.out / path.name)
        try:
            self.upload(message)
            if args.hub_strategy != "every_save":
                place = "last-checkpoint" if args.hub_strategy == "checkpoint" else checkpoint.name
                self.upload(f"{message}, checkpoint", checkpoint, place)
        except InputError as error:
            note(f"{error}; the training goes on")

    def upload(self, message: str, folder: Path | None = None, place: str | None = None) -> None:
        with self._reaching():
            HfApi().upload_folder(
                repo_id=self.repository, folder_path=str(folder or self.out), path_in_repo=place,
                commit_message=message, token=self.token, revision=self.training.hub_revision,
                allow_patterns=[*self.model_files, *_RESULT_FILES], ignore_patterns=list(_NEVER),
            )  # fmt: skip

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the Hub's client raises those of whichever HTTP library its version uses
            cause = " ".join(str(error).split()) or type(error).__name__
            cause = cause.replace(self.token, "TOKEN") if self.token else cause
            raise InputError(f"cannot upload to {self.repository}: {cause}") from None
