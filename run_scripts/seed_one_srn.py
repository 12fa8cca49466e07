"""A plugin that adds `srn-seed-one`, an SRN with the initial weights of fairseq's default seed.

An SRN is a simple recurrent network. Load this file with `synlm wordorder --plugins`.

The word-order paper's script gives fairseq no seed, so all its SRNs start from these weights, in
every order and fold. Use this with the authors' grammar and --tokenizer sentencepiece, whose pieces
then have fairseq's ids.
"""

from typing import Any

import torch
from torch import nn

import hf_synlm
from hf_synlm.devices import seeded_torch
from hf_synlm.models.recurrent.architecture import Recurrent

PIECES, WIDTH = 512, 64  # the sizes of the paper's vocabulary and of its SRN's layers
START, PAD, END, UNKNOWN = range(4)  # fairseq's ids


class SeedOneSRN(Recurrent):
    """The paper's SRN, whose weights are drawn in the same sequence as fairseq draws them."""

    presets = {"srn-seed-one": Recurrent.presets["srn"]}  # noqa: RUF012

    def build(self, *arguments: Any) -> Any:
        model = super().build(*arguments)
        with seeded_torch(1, "cpu"), torch.no_grad():
            # As in fairseq, each layer first draws its usual weights, which moves the generator on.
            table = nn.Embedding(PIECES, WIDTH).weight.uniform_(-0.1, 0.1)
            table[PAD] = 0
            # Our special tokens are in another order, and our vocabulary may have more letters.
            rare_letters = [UNKNOWN] * (model.config.vocab_size - PIECES)
            fairseq_ids = [PAD, UNKNOWN, START, END, *range(4, PIECES), *rare_letters]
            model.embedding.weight.copy_(table[fairseq_ids])
            for layer in range(2):
                for name, weight in nn.RNNCell(WIDTH, WIDTH).named_parameters():
                    getattr(model.layers, f"{name}_l{layer}").copy_(weight.uniform_(-0.1, 0.1))
        return model


hf_synlm.register_model("srn-seed-one", SeedOneSRN())
