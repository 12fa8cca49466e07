"""Where a named model is: in a folder, or at one commit of the Hub (`NAME@REVISION`)."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from hf_synlm.io.errors import InputError

# The Hub's names have no @, so whatever follows the first one is the revision.
_HUB_NAME = re.compile(r"(?P<repository>(?:\w[\w.-]*/)?\w[\w.-]*)(?:@(?P<revision>.*))?")
# A model, an adapter or a tokenizer has at least one of these.
_FILES_TO_ASK_FOR = (
    "config.json",
    "adapter_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
)


class ModelPlace(NamedTuple):
    """What to give `from_pretrained`, so that all of a model's files come from one commit.

    Attributes:
        path: A folder, a file, or the name of a repository on the Hub.
        keywords: The other arguments of `from_pretrained`, such as `revision` and `token`.
        commit: The hash of the commit on the Hub. It is None for a folder or a file.
    """

    path: str
    keywords: dict[str, Any]
    commit: str | None


def locate(name: str, what: str = "model", **hub: Any) -> ModelPlace:
    """Find a model, a tokenizer or a config. A folder or file of that name wins over the Hub.

    Args:
        name: A path, a name on the Hub, or `NAME@REVISION` with a branch, a tag or a commit.
        what: What messages call it.
        hub: The keywords `cache_dir`, `revision`, `token` and `trust_remote_code`. A revision in
            the `name` wins over the keyword.

    Returns:
        Its place.

    Raises:
        InputError: There is no such folder, repository or revision, or the Hub cannot be reached.
    """
    # If this is left out, transformers offers on the terminal to run the repository's code.
    keywords: dict[str, Any] = {"trust_remote_code": False} | hub
    revision = keywords.pop("revision", None)
    if Path(name).exists():
        return ModelPlace(name, keywords, commit=None)
    parts = _HUB_NAME.fullmatch(name)
    before_revision, at_sign, _ = name.rpartition("@")
    if at_sign and before_revision and Path(before_revision).exists():
        raise InputError(
            f"cannot load the {what} {name}: {before_revision} is on this machine, and only a "
            "model on the Hub has revisions; name the folder of the checkpoint itself"
        )
    if parts is None:
        raise InputError(f"cannot load the {what} {name}: there is no such folder")
    if parts["revision"] == "":
        raise InputError(f"{name}: write a branch, a tag or a commit after the @, as in {name}main")
    repository = parts["repository"]
    commit = _commit_of(repository, parts["revision"] or revision, what, keywords)
    return ModelPlace(repository, keywords | {"revision": commit}, commit)


def revision_in(name: str) -> str | None:
    """Return the revision of a `name` of the form `NAME@REVISION`, or None for any other."""
    parts = None if Path(name).exists() else _HUB_NAME.fullmatch(name)
    return parts["revision"] if parts else None


def _commit_of(repository: str, revision: str | None, what: str, keywords: dict[str, Any]) -> str:
    """Return the commit that a revision names, or the latest commit if the revision is None.

    It downloads one file and reads the commit from that file's path in the cache. This also works
    without a network, if the file is cached already.
    """
    import huggingface_hub
    from huggingface_hub import errors

    access = {name: keywords.get(name) for name in ("cache_dir", "token")}
    name = f"{repository}@{revision}" if revision else repository
    cause = f"it has no {_FILES_TO_ASK_FOR[0]}"
    for file in _FILES_TO_ASK_FOR:
        try:
            path = huggingface_hub.hf_hub_download(repository, file, revision=revision, **access)
        except errors.RevisionNotFoundError:
            cause = (
                f"{repository} has no revision {revision}; its branches, tags and commits are "
                f"listed at https://huggingface.co/{repository}/tree/main"
            )
        except errors.GatedRepoError:
            cause = "it is gated; accept its terms on the Hub, and log in with `hf auth login`"
        except errors.RepositoryNotFoundError:
            cause = "there is no such folder here, and no such repository that you may read"
        except errors.LocalEntryNotFoundError:
            if any(_is_cached(repository, other, revision, access) for other in _FILES_TO_ASK_FOR):
                continue  # offline, but the cache has another of the files
            wanted = f"the revision {revision}" if revision else "it"
            cause = (
                f"there is no such folder here, and the Hub did not give {wanted}; check the "
                "spelling and your connection"
            )
        except errors.EntryNotFoundError:  # the repository lacks this file, so try the next
            continue
        except Exception as error:  # the client raises those of whichever HTTP library it uses
            cause = " ".join(str(error).split())
        else:
            return Path(path).parent.name  # the cache keeps a file in snapshots/COMMIT/
        break  # asking for another file would fail in the same way
    raise InputError(f"cannot load the {what} {name}: {cause}")


def _is_cached(repository: str, file: str, revision: str | None, access: dict[str, Any]) -> bool:
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(repository, file, access["cache_dir"], revision), str)
