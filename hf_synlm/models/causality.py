"""Refusing a model that sees the token that it is to predict."""

from typing import Any

import torch

from hf_synlm.devices import whole_float32
from hf_synlm.io.errors import InputError
from hf_synlm.models.configs import position_limit

# The reason that messages give for refusing such a model.
SEES_AHEAD = "it would see the word that it scores"
# The trial input has this many tokens, and is changed from each of these positions on.
_LENGTH = 12
_CUTS = (1, 4, 11)
# Logits count as different if they differ by more than this many rounding errors.
_ROUNDINGS = 100
# In bfloat16, 100 of them would be 78% of the largest logit, which would hide a real difference.
_ROUNDINGS_IN_16_BITS = 10


def _trial_inputs(vocabulary: int, length: int, cuts: list[int], device: Any) -> torch.Tensor:
    """Return a row of ids, and for each cut a copy that differs from that position on."""
    # The lowest ids are avoided, because they are special tokens, and a model may recognise padding
    # by its id. Any varied ids would do, so the step of 7 is arbitrary.
    first_id = vocabulary // 5
    usable = vocabulary - first_id
    inputs = first_id + (torch.arange(length, device=device) * 7) % usable
    next_ids = first_id + (inputs + 1 - first_id) % usable  # the last id wraps round to the first
    changed = [torch.cat([inputs[:cut], next_ids[cut:]]) for cut in cuts]
    return torch.stack([inputs, *changed])


@torch.no_grad()
@whole_float32()
def require_causal(name: str, model: Any) -> None:
    """Refuse a model whose scores depend on later tokens.

    A config does not always say whether its model is causal. So the model reads inputs that differ
    only in their later tokens, and the logits of the earlier ones are compared.

    Args:
        name: The model's name, for messages.
        model: A Hugging Face model with a language modelling head.

    Raises:
        InputError: The model looks ahead, or does not give one row of logits for each token.
    """
    # The package's own models are known to be causal. Some of them could not read the trial input,
    # since they need parser actions that build a tree.
    if model.config.model_type.startswith("synlm_"):
        return
    config = model.config.get_text_config()
    most_tokens = position_limit(config) or 0  # 0 if the model has no limit
    length = most_tokens if 0 < most_tokens < _LENGTH else _LENGTH
    cuts = [cut for cut in _CUTS if cut < length]
    rows = _trial_inputs(config.vocab_size, length, cuts, model.device)
    precision = torch.finfo(model.dtype)
    roundings = _ROUNDINGS if precision.bits > 16 else _ROUNDINGS_IN_16_BITS
    was_training = model.training
    with torch.random.fork_rng([]):  # the trial must not change later random draws
        # Some models are causal only with an attention mask, and some only without one.
        for mask in (None, torch.ones_like(rows)):
            output = model.eval()(input_ids=rows, attention_mask=mask, use_cache=False)
            logits, *changed = output.logits  # each is [length, vocabulary]
            if len(logits) != length:
                raise InputError(
                    f"{name} gives {len(logits)} rows of logits for {length} tokens, as a "
                    "prompt-tuned model does, so its scores cannot be matched with the tokens"
                )
            # A model may rule out a token with -inf, which must not make the tolerance infinite.
            finite = logits.nan_to_num(nan=0, posinf=0, neginf=0)
            tolerance = roundings * precision.eps * finite.abs().max()
            for cut, other in zip(cuts, changed, strict=True):
                if (other[:cut] - logits[:cut]).abs().gt(tolerance).any():
                    raise InputError(
                        f"{name} attends in both directions, so {SEES_AHEAD}; use a causal model, "
                        "such as gpt2"
                    )
    model.train(was_training)
