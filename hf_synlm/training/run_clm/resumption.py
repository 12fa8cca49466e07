"""The checkpoint to resume from. The Trainer itself would crash on a damaged one, and take another model's."""

import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from hf_synlm.grammar.loading import load_grammar
from hf_synlm.io.errors import InputError
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note, note_at
from hf_synlm.models.loading import load_tokenizer
from hf_synlm.registration import DATASETS
from hf_synlm.reporting.cards import settings_in
from hf_synlm.training.run_clm.flags import Flags
from hf_synlm.training.run_clm.model import ModelSetup
from hf_synlm.training.run_clm.output import CARD, SECOND_CARD

_STATE = "trainer_state.json"
# Their defaults depend on the length of the training, which may grow.
_KEPT_FROM_CHECKPOINT = ("per_device_train_batch_size", "warmup_steps")
_MAY_CHANGE = re.compile(
    r"max_steps|num_train_epochs|learning_rate|bf16|train file$|validation file|evaluated on"
)
# Fields of a config that saving or the Trainer sets.
_SET_BY_SAVING = re.compile(
    r"architectures|dtype|transformers_version|use_cache|_name_or_path|auto_map|(pad|bos|eos)_token_id"
)


def checkpoint_to_resume(flags: Flags, setup: ModelSetup, card: Callable[[], str]) -> str | None:
    """The folder that --resume_from_checkpoint names, if it is of this training. `card` gives this run's card."""
    training = flags.training
    named = training.resume_from_checkpoint
    if not named or named.lower() == "false":
        return None
    if named.lower() in ("true", "latest"):
        folder = _latest(Path(training.output_dir))
    elif (
        not ((folder := Path(named)) / "config.json").is_file() and not (folder / _STATE).is_file()
    ):
        raise InputError(f"{named} is not a checkpoint of the Trainer")
    elif damage := _damage(folder):
        raise InputError(
            f"cannot resume: {damage}; name an earlier checkpoint, or `latest` for the last whole one"
        )
    _require_same_model(folder, setup)
    if not all((folder / name).is_file() for name in ("optimizer.pt", "scheduler.pt")):
        note_at(
            folder,
            None,
            "it has no state of the optimiser, so that and the schedule of rates start afresh",
        )
    else:
        rate = torch.load(folder / "scheduler.pt", weights_only=True).get(
            "base_lrs", [training.learning_rate]
        )[0]
        if rate != training.learning_rate:
            note_at(
                folder,
                None,
                f"its learning rate {rate:g} goes on, in place of {training.learning_rate:g}",
            )
            training.learning_rate = rate
    _require_same_run(folder, flags, card)
    return str(folder)


def _latest(out: Path) -> Path:
    steps = {
        int(end): path
        for path in out.glob("checkpoint-*")
        if (end := path.name.partition("-")[2]).isdecimal()
    }
    damages = []
    for step in sorted(steps, reverse=True):
        if damage := _damage(steps[step]):
            damages.append(damage)
            continue
        if damages:
            note(f"{damages[0]}; resuming from {steps[step].name} instead")
        return steps[step]
    raise InputError(
        f"{out} has no checkpoint to resume from" + (f": {damages[0]}" if damages else "")
    )


def _damage(folder: Path) -> str | None:
    """A message that names a file that a killed process or a full disk left unfinished, or None."""
    if not any(folder.glob("*.safetensors")):
        return f"{folder / 'model.safetensors'} is missing"
    for path in sorted({folder / _STATE, folder / "config.json", *folder.iterdir()}):
        try:
            if path.suffix == ".json":
                json.loads(path.read_bytes())
            elif path.suffix == ".safetensors":
                safe_open(path, "pt")
            elif path.suffix in (".pt", ".pth"):
                with zipfile.ZipFile(path) as archive:
                    if archive.testzip():
                        return f"{path} is damaged"
        except FileNotFoundError:
            return f"{path} is missing"
        except (ValueError, OSError, SafetensorError, zipfile.BadZipFile):
            return f"{path} is damaged"
    return None


def _require_same_model(folder: Path, setup: ModelSetup) -> None:
    saved, wanted = json.loads((folder / "config.json").read_bytes()), setup.model.config.to_dict()
    for name in sorted(saved.keys() & wanted.keys(), key=lambda name: (name != "model_type", name)):
        if not _SET_BY_SAVING.fullmatch(name) and saved[name] != json.loads(
            json.dumps(wanted[name])
        ):
            cause = f"its {name} is {str(saved[name])[:80]}, and these flags give {str(wanted[name])[:80]}"
            raise InputError(f"{folder} holds another model: {cause}")
    if load_tokenizer(str(folder)).get_vocab() != setup.tokenizer.get_vocab():
        raise InputError(
            f"{folder} has another tokenizer than these flags give; resume with the same data"
        )


def _require_same_run(folder: Path, flags: Flags, card: Callable[[], str]) -> None:
    """Compare the checkpoint's card with this run's, which must be true of all the training."""
    if not (
        before := {
            name: value
            for path in _cards(folder)
            for name, value in settings_in(read_text(path)).items()
        }
    ):
        note_at(
            folder, None, "it has no model card, so its data and seed cannot be compared with these"
        )
        return
    for name in _KEPT_FROM_CHECKPOINT:
        if name in before and name not in flags.given:
            setattr(flags.training, name, json.loads(before[name]))
    now = settings_in(card())
    for name in now:
        if not _MAY_CHANGE.match(name) and not _are_same(before.get(name, now[name]), now[name]):
            cause = f"its {name} is {before[name]}, and these flags give {now[name]}"
            raise InputError(f"{folder} is of another training: {cause}")


def _are_same(before: str, now: str) -> bool:
    return before.removesuffix(".0") == now.removesuffix(".0")


def wordorder_of_checkpoint(flags: Flags) -> str:
    """The grammar that `wordorder` named when the model that is opened or resumed was trained."""
    opened, resumed = flags.options.model_name_or_path, flags.training.resume_from_checkpoint
    folders = [Path(name) for name in (opened, resumed) if isinstance(name, str | Path)]
    if resumed and not Path(str(resumed)).is_dir():
        folders += Path(flags.training.output_dir).glob("checkpoint-*")
    for card in (
        path
        for folder in folders
        for path in _cards(folder)
        if flags.options.dataset_name in DATASETS
    ):
        text = read_text(card)
        if "grammar `wordorder" in text and load_grammar("unmarked").digest in text:
            note_at(
                card.parent,
                None,
                "it was trained when wordorder was the grammar unmarked, and keeps that",
            )
            return "unmarked"
    return "wordorder"


def _cards(folder: Path) -> list[Path]:
    return [path for path in (folder / CARD, folder / SECOND_CARD) if path.is_file()]
