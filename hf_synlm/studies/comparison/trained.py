"""A group of neural models in training, as a study scores and saves it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from hf_synlm.arrays import Floats, Sequences, perplexity
from hf_synlm.data.encoding import Encoding
from hf_synlm.evaluation import groups, syntactic
from hf_synlm.evaluation.measurement import Measurement
from hf_synlm.evaluation.words import word_nats
from hf_synlm.models.base import label_model
from hf_synlm.models.recipe import Recipe
from hf_synlm.search.beam import Beam
from hf_synlm.studies.comparison.learner import Row, Saveable, Workload
from hf_synlm.training.group import Group
from hf_synlm.training.sizing import parameter_count
from hf_synlm.trees.actions import mean_stack_depth
from hf_synlm.trees.forest import Forest


class Trained:
    def __init__(self, work: Workload, group: Group, encoding: Encoding, recipe: Recipe) -> None:
        self.work, self.group, self.encoding, self.recipe = work, group, encoding, recipe
        self.architecture = group.architecture
        # The line of the gold sequences: NAME-joint of a model that searches, and else the model's own if it is named.
        plain = [row.lines[-1] for row in work.rows if self.architecture.searches or not row.design.is_marginal]
        self.gold_line = plain[0] if plain else None
        self.summing = [row for row in work.rows if row.design.is_marginal]
        self.searching = [row for row in work.rows if self.architecture.searches and not row.design.is_marginal]
        label_model(group.model, encoding, None if self.architecture.whole_sentences else recipe.block_size)

    def wait(self) -> None:
        if self.group.device.type == "cuda":
            torch.cuda.synchronize(self.group.device)

    def measure(self, sentences: int | None = None) -> list[dict[str, Measurement]]:
        tests = [corpus.test.first(sentences) for corpus in self.work.corpora]
        lines = {self.gold_line: self._gold(tests)} if self.gold_line else {}
        for row in self.searching:
            searched = [test.first(row.settings["search_sentences"]) for test in tests]
            guides = self._guides(row, dict(enumerate(searched)))
            beam = Beam(**row.settings["beam"])
            lines[row.name] = syntactic.beam_measurements(self.group, self.encoding, searched, beam, guides)
        for row in self.summing:
            lines[row.name] = [
                syntactic.marginal_measurement(
                    self._costs(member), self.encoding, test, self.work.parses(member, test, row)
                )
                for member, test in enumerate(tests)
            ]
        losses = self._token_nats([corpus.trees("validation").first(sentences) for corpus in self.work.corpora]).mean(1)
        about = [{"parameters": parameter_count(self.group.model), "validation_loss": loss} for loss in losses.tolist()]
        return [
            {line: replace(own[member], extras=own[member].extras | extras) for line, own in lines.items()}
            for member, extras in enumerate(about)
        ]

    def _token_nats(self, trees: Sequence[Forest]) -> Floats:
        """[members, positions], with the text cut as it was in training."""
        streams = [self.encoding.encode(own) for own in trees]
        if self.architecture.whole_sentences:
            return groups.token_nats(self.group, streams)
        return groups.stream_nats(self.group, streams, self.recipe.block_size)

    def _gold(self, tests: Sequence[Forest]) -> list[Measurement]:
        measurements, actions = [], self.work.rows[0].design.actions
        for test, nats in zip(tests, self._token_nats(tests), strict=True):
            units, total = len(nats), float(nats.sum())
            if self.architecture.whole_sentences:
                units = self.architecture.joint_units(self.group.config, self.encoding.encode(test))
            has_stack = self.architecture.searches and actions in ("td", "lc")
            extras = {"stack_depth": mean_stack_depth(test, actions)} if has_stack else {}  # type: ignore[arg-type]
            by_word = partial(word_nats, self.encoding, test, nats)
            measurements.append(Measurement(perplexity(total, units), total, None, extras, by_word))
        return measurements

    def _costs(self, member: int) -> Callable[[Sequences], Floats]:
        alone = self.group.alone(member)
        return lambda sequences: groups.token_nats(alone, [sequences])[0]

    def _guides(self, row: Row, sentences: dict[int, Forest]) -> list[Any] | None:
        """For the sentences of each of these members."""
        return [self.work.parses(*own, row) for own in sentences.items()] if row.settings["guide"] else None

    def sentence_nats(self, member: int, sentences: Forest) -> dict[str, Floats]:
        alone, found = self.group.alone(member), {}
        if self.gold_line:
            found[self.gold_line] = groups.derivation_nats(alone, [self.encoding.encode(sentences)])[0]
        for row in self.searching:
            beam, guides = Beam(**row.settings["beam"]), self._guides(row, {member: sentences})
            [parses] = syntactic.parse_words(alone, self.encoding, [sentences], beam, guides)
            found[row.name] = -np.array([parse.log_prefixes[-1] for parse in parses])
        for row in self.summing:
            trees = self.work.parses(member, sentences, row)
            found[row.name] = syntactic.marginal_nats(self._costs(member), self.encoding, sentences, trees)
        return found

    def saveable(self, member: int, row: Row) -> Saveable:
        recipe = self.recipe.model_dump(exclude_none=True) | {"seed": self.work.seeds[member]}
        return Saveable(self.group.member(member), self.encoding, recipe | {"precision": row.settings["precision"]})
