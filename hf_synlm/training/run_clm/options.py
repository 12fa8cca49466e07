"""The options of `train` for the model and the data: those of transformers' run_clm.py, and ours.

The flags, their help, the keys of a file and the Python keywords all come from `TrainOptions`. This
file imports no library, so that --help is instant.
"""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

# The help of an option that only run_clm.py uses. Such options are found by this text.
UNUSED = "Accepted for the stock script's sake; it changes nothing here."
# The value of an option such as `a=1,b=2`: the text as typed, or the mapping that it is parsed to.
Assignments = Mapping[str, Any] | str | None
_HELP = """Usage: {program} [FILE.json | FILE.yaml] [FLAGS]

  Train and evaluate one model. A file holds flags without their dashes. Flags after it win.

    {program} --dataset_name hf_synlm/wordorder --dataset_config_name LLLLLL \\
        --model_type lstm --do_train --do_eval --output_dir out

Flags of the model and the data:
{flags}

Every flag of transformers' Trainer works too, and --help_all lists them. For a new model, the
recipe chooses those that you leave out. The usual ones are:
  --do_train  --do_eval  --output_dir  --num_train_epochs  --max_steps  --learning_rate
  --warmup_steps  --per_device_train_batch_size  --seed  --resume_from_checkpoint DIR|latest
  --use_cpu  --bf16  --push_to_hub  --hub_model_id"""


@dataclass(kw_only=True)
class TrainOptions:
    """The options of the model and the data, each with its help."""

    model_name_or_path: Annotated[
        str | Path | None,
        "A folder or Hub model (NAME or NAME@REVISION) to evaluate or to go on training.",
    ] = None
    model_type: Annotated[
        str | None,
        "A new model: transformer, lstm, srn, 3gram or a stock type such as gpt2, each also with "
        "-td, -lc or -bu; rnng-td, rnng-lc, srnng-td, srnng-lc, tg-td; windowed, neural_windowed.",
    ] = None
    config_name: Annotated[
        str | Path | None,
        "A new model's config: gpt2.json, llama.json, a file, folder or Hub name.",
    ] = None
    config_overrides: Annotated[
        Assignments, "Changes to a new model's config, as in hidden_size=64,dropout=0.1."
    ] = None
    training: Annotated[
        Literal["converging", "paper"] | None,
        "A new model's recipe. The default is converging, which is planned from the corpus.",
    ] = None
    tokenizer_name: Annotated[
        str | Path | None, "An existing tokenizer, such as gpt2's. By default one is trained."
    ] = None
    tokenizer_type: Annotated[
        Literal["bpe", "sentencepiece", "word"], "The tokenizer to train."
    ] = "bpe"
    vocab_size: Annotated[
        int | None, "The size of the tokenizer to train. By default 512 subwords, or every word."
    ] = None
    actions: Annotated[
        Literal["td", "lc", "bu"] | None,
        "Train on the actions of a top-down, left-corner or bottom-up parser.",
    ] = None
    dataset_name: Annotated[
        str | Path | None,
        "hf_synlm/wordorder, /memory or /impossible, or any dataset with text or trees.",
    ] = None
    dataset_config_name: Annotated[str | None, "The word order, or the impossible language."] = None
    dataset_options: Annotated[
        Assignments,
        "The dataset's settings, as in fold=1,comp=R. With any data that has trees, mem=4 adds "
        "memory tokens, and actions=lc trains on parser actions.",
    ] = None
    withhold: Annotated[
        list[str] | str | None,
        "A TGrep2 pattern. No sentence that matches is trained or evaluated on. Repeat "
        "the flag for several.",
    ] = None
    train_file: Annotated[
        str | Path | None,
        "One sentence a line, bracketed trees, or a table or JSON with a column text or tree.",
    ] = None
    validation_file: Annotated[
        str | Path | None,
        "A file like --train_file, for evaluation.",
    ] = None
    tags: Annotated[
        bool | None,
        "Whether the files' trees have part-of-speech tags to drop. By default, a guess.",
    ] = None
    validation_split_percentage: Annotated[
        int, "The percentage of the training data to hold out if there is no validation set."
    ] = 5
    block_size: Annotated[
        int | None,
        "The text is cut into blocks of this many tokens. Some models read whole sentences.",
    ] = None
    max_train_samples: Annotated[int | None, "Train on only the first blocks or sentences."] = None
    max_eval_samples: Annotated[
        int | None,
        "Evaluate on only the first blocks or sentences.",
    ] = None
    max_parsed_samples: Annotated[
        int, "How many validation sentences to parse for a parser's bracket F1; 0 for none."
    ] = 200
    overwrite_output_dir: Annotated[bool, "Replace the model that --output_dir holds."] = False
    dtype: Annotated[
        Literal["auto", "bfloat16", "float16", "float32"], "The type of a checkpoint's weights."
    ] = "float32"
    cache_dir: Annotated[str | Path | None, "Where downloads go."] = None
    model_revision: Annotated[str | None, "The version of a Hub model, like NAME@REVISION."] = None
    token: Annotated[str | None, "A Hub token, for downloads."] = None
    plugins: Annotated[
        str | Path | None, "A Python file that registers the class of a saved model."
    ] = None
    trust_remote_code: Annotated[
        bool, "Run a Hub model's own code. A file of flags cannot ask for this."
    ] = False
    streaming: Annotated[bool, UNUSED] = False
    use_fast_tokenizer: Annotated[bool, UNUSED] = True
    keep_linebreaks: Annotated[bool, UNUSED] = True
    overwrite_cache: Annotated[bool, UNUSED] = False
    preprocessing_num_workers: Annotated[int | None, UNUSED] = None

    @property
    def files(self) -> dict[str, str]:
        """The data files, by split."""
        named = {"train": self.train_file, "validation": self.validation_file}
        return {split: str(path) for split, path in named.items() if path}

    @property
    def hub(self) -> dict[str, Any]:
        """The keywords of `from_pretrained` that say how to download."""
        return {
            "cache_dir": self.cache_dir,
            "revision": self.model_revision,
            "token": self.token,
            "trust_remote_code": self.trust_remote_code,
        }


def choices_of(python_type: Any) -> tuple[str, ...]:
    """Return the values of a Python type that is a `Literal`, optional or not. Others have none."""
    for kind in (python_type, *get_args(python_type)):
        if get_origin(kind) is Literal:
            return get_args(kind)
    return ()


def short_help(program: str) -> str:
    """Return the text of --help for the command `program`."""
    lines = []
    for option in fields(TrainOptions):
        python_type, text = get_args(option.type)  # the two parts of Annotated[type, help]
        if text == UNUSED:
            continue
        choices = choices_of(python_type)
        if choices:
            text += f" One of {', '.join(choices)}."
        if option.default:  # None and False go without saying
            text += f" Default: {option.default}."
        flag = f"  --{option.name:<29}"
        lines += textwrap.wrap(text, 100, initial_indent=flag, subsequent_indent=" " * len(flag))
    return _HELP.format(program=program, flags="\n".join(lines))
