"""The guards that keep a command from writing over its own input, or over the user's other files.

A command first declares its outputs with `writing_to`. Every function that reads a file then calls
`require_not_output`. So the guard also covers files that no flag names, such as a test suite in a
folder, and a command is refused before any work is done. Outside a command, the guards do nothing.
"""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.writing import undone_if_refused

# The files of a saved model. Libraries open them without calling `require_not_output`, so the guard
# must know their names.
MODEL_FILES = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "model-*-of-*.safetensors",
    "model.safetensors.index.json",
    "import_hf_synlm.py",  # it lets transformers find this package's model classes
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
)
# Models that hf_synlm did not save may also have these.
_OF_OTHER_MODELS = (
    "pytorch_model*.bin",
    "tokenizer.model",
    "vocab.json",
    "merges.txt",
    "adapter_config.json",
    "adapter_model.*",
)


class _Identity(NamedTuple):
    """What all the names of one file or folder share."""

    device: int
    inode: int


@dataclass
class _Command:
    """The running command's files.

    Attributes:
        outputs: The files and folders that its flags name as outputs.
        flag_of_output: The flag of each output that was there when the command began. Only these
            outputs can overwrite anything.
        inputs: The files that it has read.
        drafts: The temporary folders that it is writing in.
    """

    outputs: set[Path]
    flag_of_output: dict[_Identity, str]
    inputs: set[_Identity] = field(default_factory=set)
    drafts: list[Path] = field(default_factory=list)


_command: ContextVar[_Command | None] = ContextVar("command", default=None)


@contextmanager
def writing_to(outputs: Mapping[str, Path]) -> Iterator[None]:
    """Give the context of one command.

    In it, reading one of the outputs is refused, and any refusal undoes all that was written.

    Args:
        outputs: The files and folders that the command writes, by their flags.

    Raises:
        InputError: Two flags name the same output.
    """
    flag_of_path: dict[Path, str] = {}
    flag_of_output: dict[_Identity, str] = {}
    for flag, path in outputs.items():
        other = flag_of_path.setdefault(path.resolve(), flag)
        if other != flag:
            raise InputError(
                f"{path} is named twice, by {other} and {flag}, and would be overwritten"
            )
        identity = _identity(path)
        if identity is not None:
            flag_of_output[identity] = flag
    token = _command.set(_Command(set(flag_of_path), flag_of_output))
    try:
        with undone_if_refused():
            yield
    finally:
        _command.reset(token)


@contextmanager
def writing_freely_in(draft: Path) -> Iterator[None]:
    """Give a context in which any file may be written in the temporary folder `draft`."""
    command = _command.get()
    if command is None:
        yield
        return
    command.drafts.append(draft.resolve())
    try:
        yield
    finally:
        command.drafts.pop()


def require_named_by_user(path: Path) -> None:
    """Catch the programming error of writing straight into a command's output folder.

    The user named that folder, but not the files in it, which may be the user's own. An
    `OutputFolder` checks whose they are, and so writes them without calling this.

    Args:
        path: A file that is about to be written.

    Raises:
        RuntimeError: The caller should have used an `OutputFolder`.
    """
    command = _command.get()
    if command is None:
        return
    path = path.resolve()
    if path in command.outputs or any(draft in path.parents for draft in command.drafts):
        return
    if command.outputs.intersection(path.parents):
        raise RuntimeError(f"{path} is in an output folder, so an OutputFolder must write it")


def require_not_output(path: str | Path) -> None:
    """Refuse to read a file that the command will write. Every reader calls this.

    Args:
        path: The file or folder, or `-` for standard input.
    """
    command = _command.get()
    if command is None:
        return
    identity = _identity(path)
    if identity in command.flag_of_output:
        name = "standard input" if path == "-" else path
        raise _refusal(name, command.flag_of_output[identity])
    if identity is not None:
        command.inputs.add(identity)


def require_model_not_output(name: str | Path) -> None:
    """Refuse to open the model in the folder `name` if the command will write one of its files."""
    for path in model_files(Path(name)):
        require_not_output(path)


def require_no_output_in(folder: Path) -> None:
    """Refuse an output among the stored results in `folder`, which nothing can rebuild."""
    command = _command.get()
    if command is None or not command.flag_of_output:
        return
    for path in folder.rglob("*"):
        identity = _identity(path)
        if identity in command.flag_of_output:
            flag = command.flag_of_output[identity]
            cause = f"this is a stored result, and would be overwritten; choose another {flag}"
            raise error_at(path, None, cause)


def require_not_read(paths: Iterable[Path]) -> None:
    """Refuse to replace any of `paths`, in the folder of `--out`, that the command has read."""
    command = _command.get()
    if command is None:
        return
    for path in paths:
        if _identity(path) in command.inputs:
            raise _refusal(path, "--out")


def model_files(folder: Path) -> list[Path]:
    """Return the files in `folder` that belong to a saved model or its tokenizer."""
    patterns = (*MODEL_FILES, *_OF_OTHER_MODELS)
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


def _refusal(path: object, flag: str) -> InputError:
    cause = f"this is an input of the command, and would be overwritten; choose another {flag}"
    return error_at(path, None, cause)


def _identity(path: str | Path) -> _Identity | None:
    """Identify a file or folder. A terminal, a pipe, or a path that does not exist gives None."""
    try:
        status = os.fstat(sys.stdin.fileno()) if path == "-" else Path(path).stat()
    except (OSError, ValueError):
        return None
    if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
        return _Identity(status.st_dev, status.st_ino)
    return None
