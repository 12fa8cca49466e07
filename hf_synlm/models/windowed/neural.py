"""The memory study's neural model, which sees only a window of the last few symbols.

A symbol is a word, or a memory token that names the finished subtrees of the sentence so far.
The embeddings of the window's symbols go through one hidden layer. From that, the token head
predicts the next token, and the structure head chooses a memory token to insert, or none.
Among the symbols, memory token i has the id `vocab_size + i`.

Some artificial languages put the words `bos` and `eos` around each sentence. These are the frame,
and `config.frame` has their ids. The network reads both as END, and never predicts them itself.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import initialization
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END, IGNORED, PAD, START, UNKNOWN
from hf_synlm.models.base import SynlmModel, causal_loss, real_tokens, record_reading, registered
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
# This output of the structure head inserts nothing. Output i + 1 inserts memory token i.
_NOP = 0
# A recursive grammar has endlessly many memory tokens. All but this many of the commonest become
# one symbol, so that the structure head stays small.
_MOST_MEMORY_TOKENS = 1_000
_SENTENCES_AT_ONCE = 8_192


class NeuralWindowedConfig(WindowConfig):
    """The config of the neural windowed model.

    Attributes:
        embedding_size: The size of each symbol's embedding.
        hidden_size: The size of the hidden layer.
    """

    model_type = "synlm_neural_windowed"

    embedding_size: int = 32
    hidden_size: int = 128

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self._require_positive("embedding_size", "hidden_size")


class _Step(NamedTuple):
    """The result of reading one more token in each sentence that has not ended.

    Attributes:
        positions: Where those tokens stand among all the tokens.
        windows: The windows after them, as [distinct prefixes, window].
        which: The row of `windows` that belongs to each token.
        choices: The memory token that was inserted after each token, or `NO_CHOICE`.
    """

    positions: Ints
    windows: Tensor
    which: Ints
    choices: Ints


@registered
class NeuralWindowedForCausalLM(SynlmModel):
    """A neural model that sees a window of symbols, with the sizes in its `config`.

    It reads plain tokens, and inserts memory tokens by itself. Train one with `fit`.
    """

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
        # The bound is torch's usual one for a linear layer, and 1 for the embedding.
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
        """Train a model on trees, with torch's global generator.

        Args:
            trees: Bracketed trees, or a `Forest`.
            window: How many symbols the model sees.
            mem: In training, a memory token follows word `mem` and every further `mem - 1` words.
                None means that there are no memory tokens.
            steps: How many updates to train for.
            **sizes: `embedding_size` and `hidden_size`.

        Returns:
            The model and its tokenizer.

        Example:
            >>> trees = ["(S (A a b) (B c d))"]
            >>> model, tokenizer = NeuralWindowedForCausalLM.fit(trees, window=3, mem=3)
        """
        NeuralWindowedConfig(window=window, mem=mem)  # this refuses bad settings before any work
        forest, symbols = training_trees(trees)
        tokens = symbols.tokens(forest)
        gold = symbols.memories(forest, mem)
        model = train_windowed(symbols, tokens, gold, steps, window=window, mem=mem, **sizes)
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
        """Compute the distribution of the next token after each position.

        Args:
            input_ids: Plain tokens without memory tokens, as [rows, time].
            attention_mask: 0 for padding, which may be on either side.
            labels: The ids to score, not yet shifted. If given, the output has their mean cost.
            cache: The window that each row had reached before these tokens.
            use_cache: Whether to return a cache even if none is given.
            output_hidden_states: Whether to return the hidden layer, which both heads read.

        Returns:
            An output whose logits are log probabilities, as [rows, time, vocabulary].
        """
        cache = self._cache(cache, use_cache, labels, StateCache)
        real = real_tokens(input_ids, attention_mask)
        tokens = input_ids[real].cpu().numpy()
        lengths = real.sum(1)
        offsets = nn.functional.pad(lengths.cumsum(0), (1, 0))
        if cache and cache.states:
            before = cache.states[0]
        else:
            before = self._start().expand(len(input_ids), -1)
        windows = input_ids.new_zeros(len(tokens), self.config.window)
        rows = Sequences(without_frame(self.config, tokens), offsets.cpu().numpy())
        for step in self._read(rows, before):
            windows[step.positions] = step.windows[step.which]
        if cache:
            # Keep each row's last window. A row of nothing but padding keeps the one that it had.
            has_read = lengths > 0
            after = before.masked_scatter(has_read[:, None], windows[offsets[1:][has_read] - 1])
            cache.advance((after,), input_ids.shape[1])

        def in_rows(values: Tensor) -> Tensor:
            """Put the real tokens' values back in [rows, time, ...]."""
            padded = values.new_zeros(*input_ids.shape, values.shape[1])
            return padded.masked_scatter(real[..., None], values)

        features = self._features(windows)
        # `with_frame` works in place. It gives END's probability to `eos`, and makes END certain
        # after `eos`, and `bos` after END.
        scores = self._token_scores(features).clone()
        logits = in_rows(with_frame(self.config, tokens, scores, impossible=-math.inf, certain=0))
        loss = None if labels is None else causal_loss(logits, labels, attention_mask)
        hidden_states = (in_rows(features),) if output_hidden_states else None
        return causal_output(loss, logits, cache, hidden_states)

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        """Pass on the `attention_mask`, a cache, and the `input_ids` that it has not read."""
        # A cache is always used, since no user chose the `use_cache: false` of old checkpoints.
        cache = kwargs.get("cache") or kwargs.get("past_key_values") or StateCache()
        # Where transformers does not say how many ids are new, the cache's length shows it.
        new = kwargs.get("next_sequence_length") or input_ids.shape[1] - cache.get_seq_length()
        return {"input_ids": input_ids[:, -new:], "attention_mask": attention_mask, "cache": cache}

    def _start(self) -> Tensor:
        """Return the first window of a sentence, as [1, window]."""
        window = [PAD] * (self.config.window - 1) + [START]
        # `self.device` would fail in the replicas that DataParallel makes.
        return torch.tensor([window], device=self.hidden.weight.device)

    def _features(self, windows: Tensor) -> Tensor:
        return self.hidden(self.embedding(windows).flatten(1)).relu()

    def _token_scores(self, features: Tensor) -> Tensor:
        """Return the next token's log probabilities, with -inf for tokens that cannot occur."""
        config = self.config
        unknown = [UNKNOWN] if config.closed else []  # a closed vocabulary holds every word
        never = torch.tensor([PAD, START, *unknown, *(config.frame or [])], device=features.device)
        return self.token_head(features).index_fill(1, never, -math.inf).log_softmax(-1)

    @torch.no_grad()
    def _read(self, sentences: Sequences, before: Tensor | None = None) -> Iterator[_Step]:
        """Read all the sentences in parallel, one token at a time, inserting memory tokens.

        Sentences that have had the same tokens so far share one window. `before` holds each row's
        first window, if the rows do not start a sentence.
        """
        vocabulary = self.config.vocab_size
        start = self._start()
        positions, ends = sentences.offsets[:-1], sentences.offsets[1:]
        windows, which = start, np.zeros(len(sentences), np.int64)
        if before is not None:
            windows, which = before, np.arange(len(sentences))
        while (positions < ends).any():
            going = positions < ends
            which, positions, ends = which[going], positions[going], ends[going]
            # A prefix is an earlier window and the next token, packed into one number.
            packed = which * vocabulary + sentences.tokens[positions]
            prefixes, which = np.unique(packed, return_inverse=True)
            unpacked = np.stack(np.divmod(prefixes, vocabulary))
            earlier, tokens = torch.from_numpy(unpacked).to(start.device)
            windows = _pushed(windows[earlier], tokens)

            choices = self.structure_head(self._features(windows)).argmax(1)
            choices = choices.masked_fill(tokens == END, _NOP)
            memories = vocabulary + choices - 1
            windows = torch.where(choices[:, None] == _NOP, windows, _pushed(windows, memories))
            windows[tokens == END] = start
            inserted = memories.masked_fill(choices == _NOP, NO_CHOICE).cpu().numpy()
            yield _Step(positions, windows, which, inserted[which])
            positions = positions + 1


def _pushed(windows: Tensor, symbols: Tensor) -> Tensor:
    """Add a symbol to the end of each window, and drop the window's oldest symbol."""
    return torch.cat([windows[:, 1:], symbols[:, None]], 1)


@torch.no_grad()
def run_windowed(model: NeuralWindowedForCausalLM, sentences: Sequences) -> tuple[Floats, Ints]:
    """Score `sentences`, each of which ends with END, under a `model`.

    Returns:
        The nats of each token, and the memory token inserted after it or else `NO_CHOICE`.
    """
    nats, choices = [], []
    cuts = range(_SENTENCES_AT_ONCE, len(sentences), _SENTENCES_AT_ONCE)
    for rows in np.split(np.arange(len(sentences)), cuts):
        # Reading END gives the first window, from which a sentence's first token is predicted.
        batch = sentences.take(rows).started_by(END)
        # The last place takes the prediction after the last token, which is dropped.
        costs = np.zeros(len(batch.tokens) + 1)
        made = np.zeros(len(batch.tokens), np.int32)
        following = np.append(batch.tokens[1:], END).astype(np.int64)
        for step in model._read(batch):
            scores = model._token_scores(model._features(step.windows)).cpu().numpy()
            costs[step.positions + 1] = -scores[step.which, following[step.positions]]
            made[step.positions] = step.choices
        # Leave out the END that was put before each sentence.
        nats.append(np.delete(costs[:-1], batch.offsets[:-1]))
        choices.append(np.delete(made, batch.offsets[:-1]))
    return np.concatenate(nats), np.concatenate(choices)


def train_windowed(
    symbols: Symbols, tokens: Sequences, gold: Memories, steps: int, **settings: Any
) -> NeuralWindowedForCausalLM:
    """Train a model on windows from random positions of the gold sequences.

    The loss is the sum of both heads' cross-entropies. The optimiser is Adam, with a learning rate
    that falls linearly to zero. Random numbers come from torch's global generator.

    Args:
        symbols: The vocabulary.
        tokens: The training sentences, as `Symbols.tokens` gives them.
        gold: The memory token after each of those tokens.
        steps: The number of updates.
        **settings: Fields of the config, such as `window` and `mem`.

    Returns:
        The trained model.
    """
    gold = _commonest(gold)
    config = NeuralWindowedConfig(**settings, **settings_of(symbols, gold.names))
    model = NeuralWindowedForCausalLM(config)
    record_reading(model, Encoding(symbols.subwords), block_size=None)
    sequences = gold.interleaved(tokens, symbols.size).started_by(START)
    # `stream` has the sentences' symbols end to end, and `firsts` has where each symbol's sentence
    # starts. A window may end anywhere but at END, after which there is nothing to predict.
    stream = torch.from_numpy(sequences.tokens).long()
    firsts = torch.from_numpy(np.repeat(sequences.offsets[:-1], sequences.lengths))
    usable = (stream != END).nonzero()[:, 0]
    optimiser = torch.optim.Adam(model.parameters(), _LEARNING_RATE, fused=True)
    for step in range(steps):
        # These are the places in the stream at which the batch's windows end.
        last = usable[torch.randint(len(usable), (_BATCH_SIZE,))]
        places = last[:, None] + torch.arange(1 - model.config.window, 1)
        # Whatever stands before the sentence's start is hidden by padding.
        windows = stream[places.clamp(min=0)].masked_fill(places < firsts[last, None], PAD)
        features = model._features(windows)
        following = stream[last + 1]
        is_memory = following >= symbols.size
        structure = torch.where(is_memory, following - symbols.size + 1, _NOP)
        # The model makes no choice straight after a memory token.
        structure = structure.masked_fill(stream[last] >= symbols.size, IGNORED)
        token_scores = model._token_scores(features)
        loss = nn.functional.nll_loss(token_scores, following.masked_fill(is_memory, IGNORED))
        loss = loss + nn.functional.cross_entropy(model.structure_head(features), structure)
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / steps)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return model.eval()


def _commonest(gold: Memories) -> Memories:
    """Keep the commonest memory tokens, and merge all the others into `OTHER_MEMORY`."""
    if len(gold.names) <= _MOST_MEMORY_TOKENS:
        return gold
    counts = np.bincount(gold.after[gold.after >= 0])  # negative where no memory token follows
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_MEMORY_TOKENS])
    names = tuple(gold.names[index] for index in kept)
    # `named_as` gives every other token the index `len(names)`.
    return Memories(gold.named_as(names), (*names, OTHER_MEMORY))
