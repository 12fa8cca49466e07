"""The neural windowed model: one hidden layer over the window, under a token head and a structure head."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import initialization
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END, IGNORED, PAD, START, UNKNOWN
from hf_synlm.models.base import SynlmModel, causal_loss, label_model, real_tokens, registered
from hf_synlm.models.counts.trie import NO_CHOICE
from hf_synlm.models.forward import StateCache, causal_output
from hf_synlm.models.windowed.configuration import (
    WindowConfig,
    settings_of,
    training_trees,
    with_frame,
    without_frame,
)
from hf_synlm.models.windowed.symbols import Symbols
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import OTHER_MEMORY, Memories

_BATCH_SIZE, _LEARNING_RATE = 512, 1e-2
_NOP = 0
# A recursive grammar has endless memory tokens. Those past the commonest are one symbol, so the head stays small.
_MOST_MEMORY_TOKENS = 1_000
_SENTENCES_AT_ONCE = 8_192


class NeuralWindowedConfig(WindowConfig):
    model_type = "synlm_neural_windowed"

    embedding_size: int = 32
    hidden_size: int = 128

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self._require_positive("embedding_size", "hidden_size")


@registered
class NeuralWindowedForCausalLM(SynlmModel):
    """A neural model of a window of symbols. It reads plain tokens, and inserts memory tokens by itself."""

    config_class = NeuralWindowedConfig

    def __init__(self, config: NeuralWindowedConfig) -> None:
        super().__init__(config)
        memories = len(config.memory_tokens or ())
        self.embedding = nn.Embedding(config.vocab_size + memories, config.embedding_size)
        self.hidden = nn.Linear(config.window * config.embedding_size, config.hidden_size)
        self.token_head = nn.Linear(config.hidden_size, config.vocab_size)
        self.structure_head = nn.Linear(config.hidden_size, 1 + memories)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        bound = getattr(module, "in_features", 1) ** -0.5
        for parameter in module.parameters(recurse=False):
            initialization.uniform_(parameter, -bound, bound)

    @classmethod
    def fit(
        cls,
        trees: Iterable[str] | Forest,
        window: int = 4,
        mem: int | None = 4,
        steps: int = 1_000,
        **sizes: int,
    ) -> tuple[Self, Any]:
        """Train a model, with torch's global generator, from trees.

        Args:
            trees: Bracketed trees, or a `Forest`.
            window: How many symbols the model sees.
            mem: The m of the memory tokens, one of which follows every m - 1 words. None is text only.
            steps: How many updates to train for.
            **sizes: `embedding_size` and `hidden_size`.

        Returns:
            The model and its tokenizer.

        Example:
            >>> model, tokenizer = NeuralWindowedForCausalLM.fit(["(S (A a b) (B c d))"], window=3, mem=3)
        """
        NeuralWindowedConfig(window=window, mem=mem)
        forest, symbols = training_trees(trees)
        model = train_windowed(
            symbols,
            symbols.tokens(forest),
            symbols.memories(forest, mem),
            steps,
            window=window,
            mem=mem,
            **sizes,
        )
        return model, Encoding(symbols.subwords).hf_tokenizer()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: StateCache | None = None,
        use_cache: bool | None = None,
        output_hidden_states: bool | None = None,
    ) -> CausalLMOutputWithPast:
        """The cache holds each row's window. The one hidden state is what both heads see."""
        cache, real = (
            self._cache(cache, use_cache, labels, StateCache),
            real_tokens(input_ids, attention_mask),
        )
        tokens, lengths = input_ids[real].cpu().numpy(), real.sum(1)
        offsets = nn.functional.pad(lengths.cumsum(0), (1, 0))
        before = (
            cache.states[0] if cache and cache.states else self._start().expand(len(input_ids), -1)
        )
        windows = input_ids.new_zeros(len(tokens), self.config.window)
        rows = Sequences(without_frame(self.config, tokens), offsets.cpu().numpy())
        for positions, distinct, which, _ in self._read(rows, before):
            windows[positions] = distinct[which]
        if cache:
            after = before.masked_scatter(
                (lengths > 0)[:, None], windows[offsets[1:][lengths > 0] - 1]
            )
            cache.advance((after,), input_ids.shape[1])

        def in_rows(values: Tensor) -> Tensor:
            return values.new_zeros(*input_ids.shape, values.shape[1]).masked_scatter(
                real[..., None], values
            )

        features = self._features(windows)
        logits = in_rows(
            with_frame(self.config, tokens, self._token_scores(features).clone(), -math.inf, 0)
        )
        loss = None if labels is None else causal_loss(logits, labels, attention_mask)
        return causal_output(
            loss, logits, cache, (in_rows(features),) if output_hidden_states else None
        )

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        # Checkpoints of format 1 say `use_cache: false`, which no user chose, so the window is always kept.
        cache = kwargs.get("cache") or kwargs.get("past_key_values") or StateCache()
        new = kwargs.get("next_sequence_length") or input_ids.shape[1] - cache.get_seq_length()
        return {"input_ids": input_ids[:, -new:], "attention_mask": attention_mask, "cache": cache}

    def _start(self) -> Tensor:
        """The first window of a sentence. `self.device` would fail in the replicas that DataParallel runs."""
        return torch.tensor(
            [[PAD] * (self.config.window - 1) + [START]], device=self.hidden.weight.device
        )

    def _features(self, windows: Tensor) -> Tensor:
        return self.hidden(self.embedding(windows).flatten(1)).relu()

    def _token_scores(self, features: Tensor) -> Tensor:
        config = self.config
        unknown = [UNKNOWN] if config.closed else []
        never = torch.tensor([PAD, START, *unknown, *(config.frame or [])], device=features.device)
        return self.token_head(features).index_fill(1, never, -math.inf).log_softmax(-1)

    @torch.no_grad()
    def _read(
        self, sentences: Sequences, before: Tensor | None = None
    ) -> Iterator[tuple[Ints, Tensor, Ints, Ints]]:
        """Step by step: the tokens read, the distinct windows after them, each token's window, and the choices made.

        `before` has each row's window, if it does not open a sentence.
        """
        start, positions, ends = self._start(), sentences.offsets[:-1], sentences.offsets[1:]
        distinct, which = start, np.zeros(len(sentences), np.int64)
        if before is not None:
            distinct, which = before, np.arange(len(sentences))
        while (going := positions < ends).any():
            which, positions, ends = which[going], positions[going], ends[going]
            prefixes, which = np.unique(
                which * self.config.vocab_size + sentences.tokens[positions], return_inverse=True
            )
            earlier, tokens = torch.from_numpy(
                np.stack(np.divmod(prefixes, self.config.vocab_size))
            ).to(start.device)
            distinct = _pushed(distinct[earlier], tokens)
            choices = (
                self.structure_head(self._features(distinct))
                .argmax(1)
                .masked_fill(tokens == END, _NOP)
            )
            memories = self.config.vocab_size + choices - 1
            distinct = torch.where(choices[:, None] == _NOP, distinct, _pushed(distinct, memories))
            distinct[tokens == END] = start
            yield (
                positions,
                distinct,
                which,
                memories.masked_fill(choices == _NOP, NO_CHOICE).cpu().numpy()[which],
            )
            positions = positions + 1


def _pushed(windows: Tensor, symbols: Tensor) -> Tensor:
    return torch.cat([windows[:, 1:], symbols[:, None]], 1)


@torch.no_grad()
def run_windowed(model: NeuralWindowedForCausalLM, sentences: Sequences) -> tuple[Floats, Ints]:
    """Each token's cost and the choice after it, for sentences that end with END."""
    nats, choices = [], []
    for rows in np.split(
        np.arange(len(sentences)), range(_SENTENCES_AT_ONCE, len(sentences), _SENTENCES_AT_ONCE)
    ):
        batch = sentences.take(rows).started_by(END)
        costs, made = np.zeros(len(batch.tokens) + 1), np.zeros(len(batch.tokens), np.int32)
        following = np.append(batch.tokens[1:], END).astype(np.int64)
        for positions, distinct, which, chosen in model._read(batch):
            costs[positions + 1] = (
                -model._token_scores(model._features(distinct))
                .cpu()
                .numpy()[which, following[positions]]
            )
            made[positions] = chosen
        nats.append(np.delete(costs[:-1], batch.offsets[:-1]))
        choices.append(np.delete(made, batch.offsets[:-1]))
    return np.concatenate(nats), np.concatenate(choices)


def train_windowed(
    symbols: Symbols, tokens: Sequences, gold: Memories, steps: int, **settings: Any
) -> NeuralWindowedForCausalLM:
    """Adam on random positions of the gold sequences, with a rate that falls linearly to zero."""
    gold = _commonest(gold)
    model = NeuralWindowedForCausalLM(
        NeuralWindowedConfig(**settings, **settings_of(symbols, gold.names))
    )
    label_model(model, Encoding(symbols.subwords), None)
    sequences = gold.interleaved(tokens, symbols.size).started_by(START)
    stream = torch.from_numpy(sequences.tokens).long()
    firsts = torch.from_numpy(np.repeat(sequences.offsets[:-1], sequences.lengths))
    usable = (stream != END).nonzero()[:, 0]
    optimiser = torch.optim.Adam(model.parameters(), _LEARNING_RATE, fused=True)
    for step in range(steps):
        last = usable[torch.randint(len(usable), (_BATCH_SIZE,))]
        places = last[:, None] + torch.arange(1 - model.config.window, 1)
        features = model._features(
            stream[places.clamp(min=0)].masked_fill(places < firsts[last, None], PAD)
        )
        following = stream[last + 1]
        is_memory = following >= symbols.size
        structure = torch.where(is_memory, following - symbols.size + 1, _NOP).masked_fill(
            stream[last] >= symbols.size, IGNORED
        )
        loss = nn.functional.nll_loss(
            model._token_scores(features), following.masked_fill(is_memory, IGNORED)
        )
        loss = loss + nn.functional.cross_entropy(model.structure_head(features), structure)
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / steps)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return model.eval()


def _commonest(gold: Memories) -> Memories:
    if len(gold.names) <= _MOST_MEMORY_TOKENS:
        return gold
    kept = np.sort(
        np.argsort(-np.bincount(gold.after[gold.after >= 0]), kind="stable")[:_MOST_MEMORY_TOKENS]
    )
    names = tuple(gold.names[index] for index in kept)
    return Memories(gold.named_as(names), (*names, OTHER_MEMORY))
