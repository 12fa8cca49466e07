"""A group of neural models in training, as the study scores and saves it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch

from hf_synlm.arrays import Floats, perplexity
from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.folds import Corpus
from hf_synlm.corpora.subwords import END
from hf_synlm.models.base import label_model
from hf_synlm.scoring import groups, syntactic
from hf_synlm.scoring.causal import token_costs
from hf_synlm.scoring.measurement import Measurement
from hf_synlm.studies.config import WordOrderConfig
from hf_synlm.studies.families.neural import Design
from hf_synlm.studies.families.protocol import Fitted, Saveable
from hf_synlm.training.group import Group
from hf_synlm.trees.actions import mean_stack_depth
from hf_synlm.trees.forest import Forest


class Trained(Fitted):
    def __init__(
        self, design: Design, group: Group, encoding: Encoding, corpora: Sequence[Corpus], config: WordOrderConfig
    ) -> None:
        self.design, self.group, self.encoding, self.corpora, self.config = design, group, encoding, corpora, config
        self.stage, self.joint = 0.0, f"{design.name}-joint"
        self.rows = dict.fromkeys([design.name, self.joint] if design.is_rnng else [design.name], design.name)
        label_model(group.model, encoding, None if design.is_rnng else design.recipe.block_size)

    def wait(self) -> None:
        if self.group.device.type == "cuda":
            torch.cuda.synchronize(self.group.device)

    def measure(self, sentences: int | None = None) -> list[dict[str, Measurement]]:
        name = self.design.name
        tests = [corpus.test.first(sentences) for corpus in self.corpora]
        streams = [self.encoding.encode(test) for test in tests]
        if not self.design.is_rnng:
            nats = groups.stream_nats(self.group, streams, self.design.recipe.block_size)
            return [{name: Measurement(perplexity(own.sum(), len(own)), float(own.sum()))} for own in nats]
        units = self.design.family.joint_units(self.group.config, streams[0])
        joints = [
            Measurement(perplexity(own, units), own) for own in groups.token_nats(self.group, streams).sum(1).tolist()
        ]
        strategy: Literal["td", "lc"] = self.group.config.strategy
        searched = [test.first(self.config.search_sentences) for test in tests]
        return [
            {name: by_beam, self.joint: replace(joint, extras={"stack_depth": mean_stack_depth(test, strategy)})}
            for test, by_beam, joint in zip(
                tests,
                syntactic.beam_measurements(self.group, self.encoding, searched, self.config.beam),
                joints,
                strict=True,
            )
        ]

    def sentence_nats(self, member: int, sentences: Forest) -> dict[str, Floats]:
        model, streams = self.group.member(member).to(self.group.device), self.encoding.encode(sentences)
        if not self.design.is_rnng:
            framed = streams.ended_by(END).started_by(END)
            return {self.design.name: framed.totals(token_costs(model, framed).nats)}
        alone = Group(model, device=str(self.group.device))
        [parses] = syntactic.parse_words(alone, self.encoding, [sentences], self.config.beam)
        by_beam = -np.array([parse.log_prefixes[-1] for parse in parses])
        return {self.design.name: by_beam, self.joint: groups.derivation_nats(alone, [streams])[0]}

    def saveable(self, member: int, model: str) -> Saveable:
        precision = {"precision": "bfloat16" if self.group.reduced else "float32"}
        return Saveable(self.group.member(member), self.encoding, self.design.recipe.model_dump() | precision)
