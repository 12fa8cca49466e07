"""Reading what earlier releases of `train` saved. No other code of `train` knows of them.

They kept no record of a training but its model card, and no list of their result files.
"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch

from hf_synlm.grammar.loading import load_grammar
from hf_synlm.io.documents import parse_value
from hf_synlm.io.errors import InputError
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note_at
from hf_synlm.io.output_folder import Digests
from hf_synlm.io.overwriting import model_files
from hf_synlm.models.recipe import PAPER
from hf_synlm.registration import DATASETS
from hf_synlm.reporting.cards import CARD_NAMES, MODEL_TAG
from hf_synlm.training.run_clm.options import TrainOptions
from hf_synlm.training.run_clm.record import TrainingRecord

# A card's tables have rows such as | seed | `7` |, and one of them has the name `_DIGEST_ROW`.
_TABLE_ROW = re.compile(r"^\| (.+?) \| `+ ?(.*?) ?`+ \|$", re.MULTILINE)
_DIGEST_ROW = "training tokens' SHA-256"
# A key that each result file had, by which it is told from a file of the user's.
_RESULT_FILES = {
    "all_results.json": rb'"(train|eval)_samples"',
    "train_results.json": rb'"train_samples"',
    "eval_results.json": rb'"eval_samples"',
    "trainer_state.json": rb'"global_step"',
}


def record_of_earlier_release(folder: Path) -> TrainingRecord:
    """Return what can be known of the training of the checkpoint `folder`, which has no record.

    Those releases trained every new model by the paper's recipe. A model that was opened and
    trained further has no recipe's name, and its card says what it started from.
    """
    cards = [card for card in _card_texts(folder) if "\n## Recipe\n" in card]
    if not cards:
        cause = "it has no record of its training, so its data and seed cannot be compared"
        note_at(folder, None, cause)
        return TrainingRecord(PAPER, _rate_in_schedule(folder), tokens_digest=None, data={})
    # Our card is README.md. If the user had one already, it got a second name, and is listed last.
    card = cards[-1]
    # The table above this heading describes the data, and the one below has the flags' values.
    above, _, below = card.partition("\n## Recipe\n")
    data = {name: value.replace(r"\|", "|") for name, value in _TABLE_ROW.findall(above)}
    recipe = {}
    for name, value in _TABLE_ROW.findall(below):
        with suppress(InputError):  # a value that is not valid YAML is left out
            recipe[name] = parse_value(value)
    recipe_name = None if "hf_synlm, starting from" in above else PAPER
    return TrainingRecord(recipe_name, recipe, data.pop(_DIGEST_ROW, None), data)


def _rate_in_schedule(folder: Path) -> dict[str, float]:
    """Return the `learning_rate` that a checkpoint's scheduler saved, or nothing if unreadable."""
    schedule = folder / "scheduler.pt"
    if not schedule.is_file():
        return {}
    try:
        return {"learning_rate": torch.load(schedule, weights_only=True)["base_lrs"][0]}
    except Exception:  # the check of the checkpoint's files names one that cannot be loaded
        return {}


def with_grammar_of_checkpoint(options: TrainOptions, folder: str | Path | None) -> TrainOptions:
    """Keep an older model training on its own grammar, which has since been renamed.

    The grammar that was called `wordorder` is now `unmarked`, and `wordorder` names another. The
    digest on the model's card shows which of them it learnt.

    Args:
        options: The options of this run.
        folder: The model that is opened or resumed, if any.

    Returns:
        The options, perhaps with another grammar among those of the dataset.
    """
    dataset_options = cast(dict[str, Any], options.dataset_options)
    # The dataset `hf_synlm/wordorder` uses the grammar of that name unless it is given another.
    default = "wordorder" if str(options.dataset_name).endswith("wordorder") else ""
    grammar, colon, order = str(dataset_options.get("grammar", default)).partition(":")
    if not folder or options.dataset_name not in DATASETS or grammar != "wordorder":
        return options
    if "treebank" in dataset_options:
        return options
    for card in _card_texts(Path(folder)):
        if "grammar `wordorder" in card and load_grammar("unmarked").digest in card:
            cause = "it was trained when wordorder was the grammar unmarked, and keeps that"
            note_at(folder, None, cause)
            renamed = dataset_options | {"grammar": f"unmarked{colon}{order}"}
            return replace(options, dataset_options=renamed)
    return options


def unlisted_files(folder: Path, *, has_manifest: bool) -> Digests:
    """Return the files in a model's folder that we wrote, but did not list.

    Args:
        folder: The model's folder.
        has_manifest: Whether it has the manifest of release 0.2, which lists the model and its
            card. Without one, it counts as ours if it holds a model with our card.
    """
    names = []
    if not has_manifest:
        cards = [name for name in CARD_NAMES if _holds(folder / name, rf"\n- {MODEL_TAG}\r?\n")]
        if not cards or not any(folder.glob("*.safetensors")):
            return {}
        names = [*cards, *(path.name for path in model_files(folder))]
    names += [name for name, key in _RESULT_FILES.items() if _holds(folder / name, key)]
    return dict.fromkeys(names)  # None for a digest: the file is ours, whatever its content


def _holds(path: Path, pattern: str | bytes) -> bool:
    pattern = pattern.encode() if isinstance(pattern, str) else pattern
    return path.is_file() and re.search(pattern, path.read_bytes()) is not None


def _card_texts(folder: Path) -> list[str]:
    return [read_text(folder / name) for name in CARD_NAMES if (folder / name).is_file()]
