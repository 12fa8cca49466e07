"""A command never writes over what it reads.

It declares its outputs first, and every reader asks here. So the rule also reaches the files that no flag names, such
as a grammar's base or a suite in a folder, and refuses before any work is done.
"""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from hf_synlm.io.errors import InputError, error_at

# The files of a saved model, which libraries read by themselves.
MODEL_FILES = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "model-*-of-*.safetensors",
    "model.safetensors.index.json",
    "import_hf_synlm.py",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
)
_OF_OLDER_MODELS = ("pytorch_model*.bin", "tokenizer.model", "vocab.json", "merges.txt")

_Identity = tuple[int, int]
# The flag of each output that exists already, and the files that have been read.
_command: ContextVar[tuple[dict[_Identity, str], set[_Identity]] | None] = ContextVar(
    "command", default=None
)


@contextmanager
def writing_to(outputs: Mapping[str, Path]) -> Iterator[None]:
    """A context in which reading one of a command's `outputs`, which are keyed by their flags, is refused."""
    flags: dict[Path, str] = {}
    for flag, path in outputs.items():
        if (other := flags.setdefault(path.resolve(), flag)) != flag:
            raise InputError(
                f"{path} is named twice, by {other} and {flag}, and would be overwritten"
            )
    token = _command.set(
        ({identity: flag for flag, path in outputs.items() if (identity := _identity(path))}, set())
    )
    try:
        yield
    finally:
        _command.reset(token)


def require_not_output(path: str | Path) -> None:
    """Refuse to read a file, or `-` for standard input, that the command will write. Every reader calls this."""
    if (command := _command.get()) and (identity := _identity(path)):
        outputs, read = command
        if identity in outputs:
            raise _refusal("standard input" if path == "-" else path, outputs[identity])
        read.add(identity)


def require_model_not_output(name: str | Path) -> None:
    for path in model_files(Path(name)):
        require_not_output(path)


def require_no_output_in(folder: Path) -> None:
    """Refuse an output among a folder's stored results, which nothing can rebuild."""
    if (command := _command.get()) and command[0]:
        for path in folder.rglob("*"):
            if flag := command[0].get(_identity(path) or (0, 0)):
                raise error_at(
                    path,
                    None,
                    f"this is a stored result, and would be overwritten; choose another {flag}",
                )


def require_not_read(paths: Iterable[Path]) -> None:
    """Refuse to replace files in an output folder that the command has read."""
    for path in paths:
        if (command := _command.get()) and _identity(path) in command[1]:
            raise _refusal(path, "--out")


def model_files(folder: Path) -> list[Path]:
    return [
        path
        for pattern in (*MODEL_FILES, *_OF_OLDER_MODELS)
        for path in sorted(folder.glob(pattern))
    ]


def _refusal(path: object, flag: str) -> InputError:
    return error_at(
        path,
        None,
        f"this is an input of the command, and would be overwritten; choose another {flag}",
    )


def _identity(path: str | Path) -> _Identity | None:
    """The device and inode, which all names of a file or folder share. None for a terminal or a pipe."""
    try:
        status = os.fstat(sys.stdin.fileno()) if path == "-" else Path(path).stat()
    except (OSError, ValueError):
        return None
    return (
        (status.st_dev, status.st_ino)
        if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
        else None
    )
