"""The stock run_clm.py's own flags, and ours. This imports no library, so that --help is instant."""

import textwrap
from dataclasses import dataclass, field, fields
from typing import Any

UNUSED = "Accepted for the stock script's sake; it changes nothing here."
_HELP = """Usage: {program} [FILE.json | FILE.yaml] [FLAGS]

  Train and evaluate one model. A file holds flags without their dashes, and those after it win.

    {program} --dataset_name hf_synlm/wordorder --dataset_config_name LLLLLL \\
        --model_type lstm --do_train --do_eval --output_dir out

Flags of the model and the data:
{flags}

Every flag of transformers' Trainer works too, and --help_all lists them. A new model gets the
paper's recipe for those that are left out, with a smaller batch and warm-up on a small corpus.
The usual ones:
  --do_train  --do_eval  --output_dir  --num_train_epochs  --max_steps  --learning_rate
  --warmup_steps  --per_device_train_batch_size  --seed  --resume_from_checkpoint DIR|latest
  --use_cpu  --bf16  --push_to_hub  --hub_model_id"""


def _flag(default: Any, text: str, **metadata: Any) -> Any:
    return field(default=default, metadata={"help": text, **metadata})


def _unused(default: Any) -> Any:
    return _flag(default, UNUSED)


@dataclass
class Arguments:
    model_name_or_path: str | None = _flag(None, "A checkpoint to evaluate or to go on training.")
    model_type: str | None = _flag(
        None,
        "A new model: transformer, lstm, srn, 3gram or a stock type such as gpt2, each also with -td, -lc or -bu; "
        "rnng-td, rnng-lc, srnng-td, srnng-lc, tg-td; windowed, neural_windowed.",
    )
    config_name: str | None = _flag(None, "A new model's config: gpt2.json, llama.json, a file, folder or Hub name.")
    config_overrides: str | None = _flag(None, "Changes to a new model's config, as in hidden_size=64,dropout=0.1.")
    tokenizer_name: str | None = _flag(None, "An existing tokenizer. By default one is trained.")
    tokenizer_type: str = _flag("bpe", "The tokenizer to train.", choices=["bpe", "sentencepiece", "word"])
    actions: str | None = _flag(None, "Train on action sequences.", choices=["td", "lc", "bu"])
    dataset_name: str | None = _flag(None, "hf_synlm/wordorder, /memory or /impossible, or any with text or trees.")
    dataset_config_name: str | None = _flag(None, "The order, or the impossible language.")
    dataset_options: str | None = _flag(
        None,
        "As in fold=1,comp=R. With any data that has trees, mem=4 or actions=lc trains on those tokens.",
    )
    train_file: str | None = _flag(None, "One sentence a line, bracketed trees, or CSV or JSON with a text column.")
    validation_file: str | None = _flag(None, "The same, for evaluation.")
    tags: bool | None = _flag(None, "Whether the files' trees have part-of-speech tags to drop. By default, a guess.")
    validation_split_percentage: int = _flag(
        5, "The percentage of the training data to hold out when there is no other."
    )
    block_size: int | None = _flag(None, "Tokens a block. Some models read whole sentences instead.")
    max_train_samples: int | None = _flag(None, "Use only the first blocks or sentences.")
    max_eval_samples: int | None = _flag(None, "The same, in evaluation.")
    overwrite_output_dir: bool = _flag(False, "Replace the model that --output_dir holds.")
    dtype: str = _flag("float32", "Of a checkpoint's weights.", choices=["auto", "bfloat16", "float16", "float32"])
    cache_dir: str | None = _flag(None, "Where downloads go.")
    model_revision: str = _flag("main", "The version of a Hub model.")
    token: str | None = _flag(None, "A Hub token, for downloads.")
    trust_remote_code: bool = _flag(False, "Run a Hub model's own code.")
    streaming: bool = _unused(False)
    use_fast_tokenizer: bool = _unused(True)
    keep_linebreaks: bool = _unused(True)
    overwrite_cache: bool = _unused(False)
    preprocessing_num_workers: int | None = _unused(None)

    @property
    def files(self) -> dict[str, str]:
        named = {"train": self.train_file, "validation": self.validation_file}
        return {split: path for split, path in named.items() if path}

    @property
    def hub(self) -> dict[str, Any]:
        return {
            "cache_dir": self.cache_dir,
            "revision": self.model_revision,
            "token": self.token,
            "trust_remote_code": self.trust_remote_code,
        }


def short_help(program: str) -> str:
    lines = []
    for flag in fields(Arguments):
        if (text := flag.metadata["help"]) != UNUSED:
            text += f" One of {', '.join(flag.metadata['choices'])}." if "choices" in flag.metadata else ""
            text += f" Default: {flag.default}." if flag.default else ""
            lines += textwrap.wrap(text, 100, initial_indent=f"  --{flag.name:<29}", subsequent_indent=" " * 33)
    return _HELP.format(program=program, flags="\n".join(lines))
