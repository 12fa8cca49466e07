"""Refusing a model that sees the token that it is to predict."""

from typing import Any

import torch

from hf_synlm.devices import whole_float32
from hf_synlm.io.errors import InputError
from hf_synlm.models.configs import position_limit

SEES_AHEAD = "it would see the word that it scores"
_LENGTH, _CUTS = 12, (1, 4, 11)
_ROUNDINGS = 100


@torch.no_grad()
@whole_float32()
def require_causal(name: str, model: Any) -> None:
    """Refuse a model whose scores depend on later tokens. It is tried out, since a config does not always say."""
    config = model.config.get_text_config()
    if model.config.model_type.startswith(
        "synlm_"
    ):  # ours are tested, and some read only derivations
        return
    positions = position_limit(config) or 0
    length = positions if 0 < positions < _LENGTH else _LENGTH
    # The first ids are special, and a model may mask its padding by id.
    first_id = config.vocab_size // 5
    inputs = first_id + torch.arange(length, device=model.device) * 7 % (
        config.vocab_size - first_id
    )
    others = first_id + (inputs + 1 - first_id) % (config.vocab_size - first_id)
    cuts = [cut for cut in _CUTS if cut < length]
    rows = torch.stack([inputs, *(torch.cat([inputs[:cut], others[cut:]]) for cut in cuts)])
    was_training = model.training
    with torch.random.fork_rng([]):
        for mask in (
            None,
            torch.ones_like(rows),
        ):  # some models are causal only with a mask, or only without
            logits, *changed = model.eval()(
                input_ids=rows, attention_mask=mask, use_cache=False
            ).logits
            if len(logits) != length:
                raise InputError(
                    f"{name} gives {len(logits)} rows of logits for {length} tokens, as a "
                    "prompt-tuned model does, so its scores cannot be matched with the tokens"
                )
            finite = logits.nan_to_num(0, 0, 0)
            rounding = _ROUNDINGS * torch.finfo(model.dtype).eps * finite.abs().max()
            if any(
                (other[:cut] - logits[:cut]).abs().gt(rounding).any()
                for cut, other in zip(cuts, changed, strict=True)
            ):
                raise InputError(
                    f"{name} attends in both directions, so {SEES_AHEAD}; use a causal model, such as gpt2"
                )
    model.train(was_training)
