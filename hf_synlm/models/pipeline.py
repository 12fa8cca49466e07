"""The text-generation pipeline for this package's tokenizers.

Importing this module makes `transformers.pipeline("text-generation")` use the class below.
"""

from typing import Any

from transformers.pipelines import SUPPORTED_TASKS
from transformers.pipelines.text_generation import ReturnType, TextGenerationPipeline


class SpacedTextGenerationPipeline(TextGenerationPipeline):
    """A text-generation pipeline that puts a space between the prompt and the new text.

    Our tokens carry the space after them, and the stock pipeline decodes only the new tokens, so it
    would lose that space. With any other tokenizer, this class makes the stock pipeline.
    """

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        from hf_synlm.data.encoding import is_own_tokenizer

        tokenizer = keywords.get("tokenizer")
        # Ours are all fast tokenizers. Asking that first also rules out None.
        is_ours = getattr(tokenizer, "is_fast", False) and is_own_tokenizer(tokenizer)
        is_copy = not arguments and not keywords  # as `copy` and `pickle` call it
        if is_ours or is_copy:
            return super().__new__(cls)
        return TextGenerationPipeline(*arguments, **keywords)

    def postprocess(
        self,
        model_outputs: Any,
        return_type: Any = ReturnType.FULL_TEXT,
        *arguments: Any,
        **keywords: Any,
    ) -> Any:
        """Decode `model_outputs` for the `return_type` as usual, and add the missing space."""
        records = super().postprocess(model_outputs, return_type, *arguments, **keywords)
        prompt = model_outputs["prompt_text"]
        ends_in_word = isinstance(prompt, str) and prompt != "" and not prompt[-1].isspace()
        if ends_in_word:
            # The new text starts here, as the full text begins with the prompt.
            start = 0 if return_type == ReturnType.NEW_TEXT else len(prompt)
            for record in records:
                text = record.get("generated_text", "")
                if text[start:]:
                    record["generated_text"] = f"{text[:start]} {text[start:]}"
        return records


SUPPORTED_TASKS["text-generation"]["impl"] = SpacedTextGenerationPipeline
