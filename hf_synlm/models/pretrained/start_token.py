"""The token that a pretrained model reads before a text.

A first word is predicted best after the token that began a document in pretraining. A chat model's
tokenizer may give that role to a marker of turns instead, after which it expects a speaker's name.
"""

import re
from typing import Any

from hf_synlm.io.errors import InputError, some

# The tokens that begin a document in the pretraining of well-known families.
_DOCUMENT_STARTS = (
    "<|endoftext|>",
    "<s>",
    "<bos>",
    "<|begin_of_text|>",
    "<|startoftext|>",
    "<｜begin▁of▁sentence｜>",
)
_TURN_MARKER = re.compile(
    r"<\|?(im_start|im_end|eot_id|end|(start|end)_of_turn)\|?>", re.IGNORECASE
)


def added_start(tokenizer: Any) -> list[int]:
    """Return the ids that the `tokenizer` itself puts in front of every text. GPT-2's puts none."""
    framed = tokenizer("a", return_special_tokens_mask=True)
    # The mask is 1 for each token that the tokenizer added. The extra 0 is for a text that got no
    # token of its own.
    first_of_text = [*framed["special_tokens_mask"], 0].index(0)
    return list(framed["input_ids"][:first_of_text])


def start_ids(name: str, tokenizer: Any, asked: str | None) -> list[int]:
    """Return the ids to read before a text.

    Args:
        name: The model's name, for messages.
        tokenizer: Its tokenizer.
        asked: The token that the user gave with --start-with, if any.

    Returns:
        The ids. There are none if the tokenizer has no token that could start a text.

    Raises:
        InputError: The token that was asked for is unknown, or the user has to choose one.
    """
    if asked is not None:
        vocabulary = tokenizer.get_vocab()
        if asked not in vocabulary:
            raise InputError(
                f"--start-with {asked}: {name} has no such token; its special tokens are "
                f"{some(_special_tokens(tokenizer))}"
            )
        return [vocabulary[asked]]
    added = added_start(tokenizer)
    if added:
        return added
    # Without a start token, a document followed the end of the last one, or else BERT's [CLS].
    declared = tokenizer.bos_token or tokenizer.eos_token or tokenizer.cls_token
    if declared is None:
        return []
    token = declared
    if _marks_turns(tokenizer, declared):
        token = _document_start(name, tokenizer, declared)
    return [tokenizer.convert_tokens_to_ids(token)]


def _marks_turns(tokenizer: Any, token: str) -> bool:
    """Return whether a token marks a turn in a chat.

    The chat template is a program from the checkpoint, so its text is searched and it is never run.
    """
    if token in _DOCUMENT_STARTS:
        return False
    return bool(_TURN_MARKER.fullmatch(token)) or token in str(tokenizer.chat_template or "")


def _document_start(name: str, tokenizer: Any, marker: str) -> str:
    """Return the token that began documents, for a model whose declared start marks a turn."""
    special = _special_tokens(tokenizer)
    candidates = [token for token in _DOCUMENT_STARTS if token in special]
    if len(candidates) != 1:
        likeliest_first = dict.fromkeys([*candidates, *special])
        raise InputError(
            f"{name} is a chat model whose {marker} marks a turn, and it does not show which token "
            "began a document in its pretraining; give that one as --start-with TOKEN. Its special "
            f"tokens are {some(likeliest_first)}"
        )
    return candidates[0]


def _special_tokens(tokenizer: Any) -> list[str]:
    return list(dict.fromkeys([*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()]))
