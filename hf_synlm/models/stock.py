"""What stock classes of transformers must do otherwise for this package's checkpoints, and for those alone.

`registration` applies these as the library loads, so they reach checkpoints of every release.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import wrapt


def patch_models(modeling_utils: Any) -> None:
    wrapt.wrap_function_wrapper(modeling_utils, "PreTrainedModel.post_init", _post_init)


def patch_pipeline(text_generation: Any) -> None:
    pipeline_class = text_generation.TextGenerationPipeline
    original = pipeline_class.postprocess

    @wraps(original)  # a plain function, which pickles by name as the original does
    def postprocess(self: Any, model_outputs: Any, *arguments: Any, **keywords: Any) -> Any:
        records = original(self, model_outputs, *arguments, **keywords)
        return_type = arguments[0] if arguments else keywords.get("return_type")
        return _spaced(records, model_outputs["prompt_text"], self.tokenizer, return_type)

    pipeline_class.postprocess = postprocess


def _post_init(wrapped: Callable[..., Any], model: Any, arguments: Any, keywords: Any) -> Any:
    is_stock = type(model).__module__.startswith("transformers.")
    if is_stock and hasattr(model.config, "synlm") and "position_ids" in inspect.signature(model.forward).parameters:
        model.register_forward_pre_hook(_past_padding, with_kwargs=True)
    return wrapped(*arguments, **keywords)


def _past_padding(model: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Count positions from each row's first real token, and do not score that token from the padding before it."""
    from hf_synlm.data.subwords import IGNORED

    given = dict(zip(inspect.signature(model.forward).parameters, arguments, strict=False)) | keywords
    mask = given.get("attention_mask")
    inputs = given.get("inputs_embeds") if given.get("input_ids") is None else given["input_ids"]
    if inputs is None or getattr(mask, "ndim", None) != 2:
        return None
    read = mask.long().cumsum(1)[:, -inputs.shape[1] :]  # type: ignore[union-attr]
    # The RoBERTa family counts real tokens by itself, and not from 0.
    counts_itself = any(hasattr(module, "create_position_ids_from_input_ids") for module in model.modules())
    if given.get("position_ids") is None and not counts_itself:
        given["position_ids"] = (read - 1).clamp(min=0)
    if given.get("labels") is not None:
        given["labels"] = given["labels"].masked_fill(read <= 1, IGNORED)
    return (), given


def _spaced(records: Any, prompt: Any, tokenizer: Any, return_type: Any) -> Any:
    """Our tokens carry the space after a word, which the pipeline loses as it decodes the new ones alone."""
    from hf_synlm.data.encoding import is_own_tokenizer

    if isinstance(prompt, str) and prompt[-1:].strip() and is_own_tokenizer(tokenizer):
        cut = 0 if getattr(return_type, "name", "") == "NEW_TEXT" else len(prompt)
        for record in records:
            if (text := record.get("generated_text", ""))[cut:]:
                record["generated_text"] = f"{text[:cut]} {text[cut:]}"
    return records
