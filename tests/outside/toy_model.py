"""A syntactic model from outside the package. It sees the last token and its depth in the tree."""

import torch
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput

import hf_synlm
from hf_synlm.data.subwords import END
from hf_synlm.models.architecture import Neural


class DepthConfig(PreTrainedConfig):
    model_type = "depth"


class DepthModel(PreTrainedModel):
    config_class = DepthConfig

    def __init__(self, config):
        super().__init__(config)
        self.tokens, self.depths = (
            torch.nn.Embedding(size, config.vocab_size) for size in (config.vocab_size, 8)
        )
        self.post_init()

    def forward(self, input_ids, **unused):
        depths = input_ids.new_tensor(self.config.depth_change)[input_ids].cumsum(1).clamp(0, 7)
        return CausalLMOutput(logits=self.tokens(input_ids) + self.depths(depths))


class Depth(Neural):
    model_type = "depth"
    presets = {"depth": {}}  # noqa: RUF012
    actions = ("td", "lc")
    whole_sentences = searches = True

    def config(self, fields, **from_data):
        return DepthConfig(**from_data)

    def build(self, fields, encoding, train):
        changes = [
            token.startswith("NT(") - token.startswith("REDUCE(") for token in encoding.tokens
        ]
        return DepthModel(
            self.config(fields, vocab_size=len(changes), depth_change=changes, eos_token_id=END)
        )


hf_synlm.register_model("depth", Depth())
