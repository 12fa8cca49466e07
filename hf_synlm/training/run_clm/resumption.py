"""Finding and checking the checkpoint that --resume_from_checkpoint names.

The Trainer itself would crash on a damaged checkpoint, and would go on from another training's.
A training's recipe is the values that it used for flags such as --learning_rate.
"""

import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note, note_at
from hf_synlm.models.loading import load_tokenizer
from hf_synlm.training.run_clm.model import ModelSetup
from hf_synlm.training.run_clm.recipes import LENGTH_FLAGS, RECIPE_FLAGS
from hf_synlm.training.run_clm.record import TrainingRecord, read_record
from hf_synlm.training.run_clm.settings import Settings, read_keywords
from hf_synlm.training.run_clm.upgrade import record_of_earlier_release

STATE_FILE = "trainer_state.json"
_CHECKPOINT_NAME = re.compile(r"checkpoint-(\d+)")
# A training may be made longer, or go on with other hardware. Without the optimiser's state it
# takes a new learning rate too.
_MAY_CHANGE = (*LENGTH_FLAGS, "bf16", "learning_rate")
# These keys of a record's `data` cannot explain why the training examples differ. They hold only
# the training file's name, or are about the evaluation.
_OF_EVALUATION_OR_NAMING = re.compile(r"train file$|validation file|evaluated on")
# Fields of a config that saving or the Trainer sets.
_SET_BY_SAVING = re.compile(
    r"architectures|dtype|transformers_version|use_cache|_name_or_path|auto_map|synlm"
    r"|(pad|bos|eos)_token_id"
)
_SHOWN_LETTERS = 80


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint of the Trainer that is not damaged: its `folder` and its training's `record`."""

    folder: Path
    record: TrainingRecord

    @property
    def has_optimiser(self) -> bool:
        """Whether the optimiser and the schedule of learning rates were saved too."""
        return all((self.folder / name).is_file() for name in ("optimizer.pt", "scheduler.pt"))

    def with_its_recipe(self, given: Settings) -> Settings:
        """Return the `given` settings, with the checkpoint's recipe for those that are left out."""
        names = {*RECIPE_FLAGS, "block_size"}
        # A length that the user gives, in steps or in epochs, replaces both recorded ones.
        if not given.keys() & LENGTH_FLAGS:
            names.update(LENGTH_FLAGS)
        recorded = {name: value for name, value in self.record.recipe.items() if name in names}
        # The recorded values are checked and converted as a user's are.
        recorded = read_keywords(file=None, keywords=recorded).settings
        settings = recorded | given
        if not self.has_optimiser:
            cause = "it has no state of the optimiser, so that and the schedule start afresh"
            note_at(self.folder, None, cause)
        elif "learning_rate" in recorded and recorded["learning_rate"] != settings["learning_rate"]:
            kept, asked = recorded["learning_rate"], settings["learning_rate"]
            note_at(self.folder, None, f"its learning rate {kept:g} goes on, in place of {asked:g}")
            settings["learning_rate"] = kept
        return settings

    def require_same_model(self, setup: ModelSetup) -> None:
        """Refuse to resume if the checkpoint's config or tokenizer is not that of `setup`."""
        saved = _compared_fields(json.loads((self.folder / "config.json").read_bytes()))
        wanted = _compared_fields(json.loads(setup.model.config.to_json_string(use_diff=False)))
        shared = saved.keys() & wanted.keys()
        # Another model type explains all other differences, so it is compared first.
        for name in sorted(shared, key=lambda name: (name != "model_type", name)):
            if saved[name] != wanted[name]:
                cause = _difference(name, saved[name], wanted[name])
                raise InputError(f"{self.folder} holds another model: {cause}")
        if load_tokenizer(str(self.folder)).get_vocab() != setup.tokenizer.get_vocab():
            raise InputError(
                f"{self.folder} has another tokenizer than these flags give; resume with the same "
                "data"
            )

    def require_same_training(self, now: TrainingRecord) -> None:
        """Refuse to resume with another recipe or other data. `now` is this run's record."""
        before = self.record
        causes = [
            _difference(name, value, now.recipe[name])
            for name, value in before.recipe.items()
            if name not in _MAY_CHANGE and now.recipe.get(name, value) != value
        ]
        # If the training examples are the same, the data's settings do not matter. An old
        # checkpoint may have no digest of them, and then those settings alone decide.
        if before.tokens_digest != now.tokens_digest:
            # Values are compared as text, because a record may have stored them so.
            causes += [
                _difference(name, value, now.data[name])
                for name, value in before.data.items()
                if str(now.data.get(name, value)) != str(value)
                and not _OF_EVALUATION_OR_NAMING.match(name)
            ]
            if before.tokens_digest is not None:
                causes.append("its training data is not what these flags give")
        if causes:
            raise InputError(f"{self.folder} is of another training: {causes[0]}")


def find_checkpoint(named: str, out: Path) -> Checkpoint:
    """Return the checkpoint that --resume_from_checkpoint names.

    Args:
        named: A folder, or `latest` for the last checkpoint in `out` that is not damaged. `true`
            means `latest`, as it does for the Trainer.
        out: The output folder.

    Raises:
        InputError: There is no such checkpoint, or it is damaged.
    """
    folder = _latest(out) if named.lower() in ("true", "latest") else _named(Path(named))
    return Checkpoint(folder, read_record(folder) or record_of_earlier_release(folder))


def checkpoints_in(out: Path) -> list[Path]:
    """Return the Trainer's checkpoints in the folder `out`, from the first to the last."""
    steps = {}
    for path in out.glob("checkpoint-*"):
        match = _CHECKPOINT_NAME.fullmatch(path.name)
        if match:
            steps[path] = int(match[1])
    return sorted(steps, key=steps.__getitem__)


def _named(folder: Path) -> Path:
    if not any((folder / name).is_file() for name in ("config.json", STATE_FILE)):
        raise InputError(f"{folder} is not a checkpoint of the Trainer")
    damage = _damage(folder)
    if damage:
        cure = "name an earlier checkpoint, or `latest` for the last whole one"
        raise InputError(f"cannot resume: {damage}; {cure}")
    return folder


def _latest(out: Path) -> Path:
    newest_damage = None
    for folder in reversed(checkpoints_in(out)):
        damage = _damage(folder)
        if damage is None:
            if newest_damage:
                note(f"{newest_damage}; resuming from {folder.name} instead")
            return folder
        newest_damage = newest_damage or damage
    cause = f": {newest_damage}" if newest_damage else ""
    raise InputError(f"{out} has no checkpoint to resume from{cause}")


def _damage(folder: Path) -> str | None:
    """Name a file that a killed process or a full disk left unfinished, or return None."""
    if not any(folder.glob("*.safetensors")):
        return f"{folder / 'model.safetensors'} is missing"
    for path in sorted({folder / STATE_FILE, folder / "config.json", *folder.iterdir()}):
        if not path.exists():
            return f"{path} is missing"
        if not _is_whole(path):
            return f"{path} is damaged"
    return None


def _is_whole(path: Path) -> bool:
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".safetensors":
            safe_open(path, "pt")  # raises if the file is cut short
        elif path.suffix in (".pt", ".pth"):
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None and _holds_only_data(path)
    except (ValueError, OSError, RuntimeError, SafetensorError, zipfile.BadZipFile):
        return False
    return True


def _holds_only_data(path: Path) -> bool:
    """Say whether a torch file holds no code. The Trainer would crash on one that does."""
    unsafe = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    # The Trainer allows NumPy's arrays, in which it saves the state of NumPy's generator.
    return all(name.startswith("numpy.") for name in unsafe)


def _compared_fields(config: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in config.items() if not _SET_BY_SAVING.fullmatch(name)}
    # hf_synlm keeps its own fields under "synlm". Two of them decide what the model reads: how
    # trees become tokens (`strategy`), and the length of an example (`block_size`).
    added = config.get("synlm", {})
    return fields | {name: added[name] for name in ("strategy", "block_size") if name in added}


def _difference(name: str, before: object, now: object) -> str:
    before, now = (str(value)[:_SHOWN_LETTERS] for value in (before, now))
    return f"its {name} is {before}, and these flags give {now}"
