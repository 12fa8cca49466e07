"""The text-generation pipeline for this package's tokenizers."""

from typing import Any

from transformers.pipelines import SUPPORTED_TASKS
from transformers.pipelines.text_generation import ReturnType, TextGenerationPipeline


class SpacedTextGenerationPipeline(TextGenerationPipeline):
    """Puts a space after the prompt. Our tokens end with their space, and the stock class decodes only the new ones.

    Asked for with any other tokenizer, it gives the stock pipeline instead.
    """

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        from hf_synlm.data.encoding import is_own_tokenizer

        tokenizer = keywords.get("tokenizer")
        is_ours = getattr(tokenizer, "is_fast", False) and is_own_tokenizer(tokenizer)
        is_copy = not arguments and not keywords  # as `copy` and `pickle` call it
        return (
            super().__new__(cls)
            if is_ours or is_copy
            else TextGenerationPipeline(*arguments, **keywords)
        )

    def postprocess(
        self,
        model_outputs: Any,
        return_type: Any = ReturnType.FULL_TEXT,
        *arguments: Any,
        **keywords: Any,
    ) -> Any:
        records = super().postprocess(model_outputs, return_type, *arguments, **keywords)
        prompt = model_outputs["prompt_text"]
        if isinstance(prompt, str) and prompt[-1:].strip():
            start = 0 if return_type == ReturnType.NEW_TEXT else len(prompt)
            for record in records:
                if (text := record.get("generated_text", ""))[start:]:
                    record["generated_text"] = f"{text[:start]} {text[start:]}"
        return records


SUPPORTED_TASKS["text-generation"]["impl"] = SpacedTextGenerationPipeline
