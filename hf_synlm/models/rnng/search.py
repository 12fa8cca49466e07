"""Word-synchronous beam search with fast track (Stern, Fried and Klein 2017), over many sentences at once.

Each step keeps a sentence's best `size` successors. Those that read the next subword, and the best `fast_track`
such in any case, wait in the word beam. Scores only fall, so a hypothesis below a full word beam is dropped
without changing the result, and a sentence moves on as soon as it has no hypothesis left.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Floats, Ints, Sequences, runs_of
from hf_synlm.corpora.subwords import END
from hf_synlm.kernels.grouped import Weights
from hf_synlm.models.rnng.configuration import FINISH, FIRST_NT, SHIFT, RNNGConfig
from hf_synlm.models.rnng.network import allowed_actions
from hf_synlm.models.rnng.stacks import OPEN_NODES, TOKEN, Stacks, ranks_within
from hf_synlm.search.beam import Beam

_CPU_HYPOTHESES, _GPU_HYPOTHESES = 12_800, 400_000
# The pool holds about five states a hypothesis, and growing it and stepping need as much again, twice.
_STATES_PER_HYPOTHESIS = 20
_SUBWORDS_PER_SENTENCE = 32


class Parse(NamedTuple):
    """The log probability that the beam holds after each subword and after the end, and the best derivation."""

    log_prefixes: Floats
    best: list[int]


def search(config: RNNGConfig, weights: Weights, sentences: Sequence[Sequences], beam: Beam) -> list[list[Parse]]:
    """The parses of member i's sentences of subword ids. All members have equally many sentences."""
    parses: list[dict[int, Parse]] = [{} for _ in sentences]
    for rows in _batches(sentences, _hypotheses_at_once(config, weights["embedding.weight"]) / beam.size):
        batch = Sequences.of(own[row] for own in sentences for row in rows)
        with torch.no_grad():
            found = iter(_Search(config, weights, batch, beam).run())
        for own_parses in parses:
            own_parses.update({row: next(found) for row in rows.tolist()})
    return [[own[row] for row in range(len(own))] for own in parses]


def _hypotheses_at_once(config: RNNGConfig, like: Tensor) -> int:
    if not like.is_cuda:
        return _CPU_HYPOTHESES
    torch.cuda.empty_cache()
    state_bytes = like.element_size() * config.hidden_size * (1 + 2 * config.num_hidden_layers)
    return min(_GPU_HYPOTHESES, 1 + torch.cuda.mem_get_info(like.device)[0] // (_STATES_PER_HYPOTHESIS * state_bytes))


def _batches(sentences: Sequence[Sequences], at_once: float) -> list[Ints]:
    """Sentences of like length, so few at once that memory does not grow with their number."""
    lengths = np.max([own.lengths for own in sentences], 0)
    by_length = np.argsort(lengths, kind="stable")
    room = at_once / len(sentences)
    batch_of = np.cumsum(np.maximum(lengths[by_length] / _SUBWORDS_PER_SENTENCE, 1)) // room
    return [by_length[batch] for batch in runs_of(batch_of)]


@dataclass
class _Hypotheses:
    """`run` counts NTs since the last subword. `trail` is the last entry of the derivation so far."""

    sentence: Tensor
    state: Tensor
    score: Tensor
    run: Tensor
    trail: Tensor
    token: Tensor  # the token that it is about to take

    def __iter__(self) -> Iterator[Tensor]:
        return iter(vars(self).values())

    def __getitem__(self, chosen: Tensor) -> "_Hypotheses":
        rows = chosen.nonzero()[:, 0] if chosen.dtype == torch.bool else chosen
        return _Hypotheses(*(field[rows] for field in self))

    def __add__(self, other: "_Hypotheses") -> "_Hypotheses":
        return _Hypotheses(*(torch.cat(fields) for fields in zip(self, other, strict=True)))


def _best_first(sentence: Tensor, score: Tensor) -> Tensor:
    by_score = score.argsort(descending=True, stable=True)
    return by_score[sentence[by_score].argsort(stable=True)]


class _Search:
    def __init__(self, config: RNNGConfig, weights: Weights, batch: Sequences, beam: Beam) -> None:
        self.config, self.beam, self.stacks = config, beam, Stacks(config, weights)
        self.ended = batch.ended_by(END)
        inner = np.isin(np.arange(config.vocab_size), config.inner_subwords or [])
        self.inner, self.subwords = self._tensor(inner), self._tensor(self.ended.tokens.astype(np.int64))
        self.run_limit = self._tensor(self._run_limits(inner))
        self.pointer = self._tensor(self.ended.offsets[:-1].copy())
        self.log_prefixes = self._tensor(np.full(len(self.ended.tokens), np.nan))
        self.cutoff = self._tensor(np.full(len(batch), -np.inf))
        self.best_trail = self._tensor(np.full(len(batch), -1))
        self.trails: list[Tensor] = []
        self.trail_length = 0

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.stacks.links.device)

    def _run_limits(self, inner: np.ndarray) -> Ints:
        """The most NTs before each subword.

        Nodes that open together in top-down order have different ends or stand in a unary chain, and likewise
        with their starts in left-corner order. So every tree whose chains are as short as the training trees'
        is within these limits, whatever its word order.
        """
        ends_word = ~inner[self.ended.tokens] & (self.ended.tokens != END)
        seen = np.cumsum(ends_word) - ends_word
        if self.config.strategy == "lc":
            return self.config.unary_chain * (seen - np.repeat(seen[self.ended.offsets[:-1]], self.ended.lengths)) + 1
        limits = self.config.unary_chain * (np.repeat(seen[self.ended.offsets[1:] - 1], self.ended.lengths) - seen)
        return limits if self.beam.max_nt_run is None else np.minimum(limits, self.beam.max_nt_run)

    def run(self) -> list[Parse]:
        sentence = torch.arange(len(self.cutoff), device=self.cutoff.device)
        zeros = torch.zeros_like(sentence)
        empty_stacks = sentence // (len(sentence) // self.stacks.members)
        live = _Hypotheses(sentence, empty_stacks, zeros.double(), zeros, zeros - 1, zeros)
        waiting = live[sentence[:0]]
        while len(live.sentence):
            opening, reading = self._successors(live)
            waiting = self._word_beam(waiting + reading)
            opening = opening[opening.score > self.cutoff[opening.sentence]]
            is_ready = ~torch.isin(waiting.sentence, opening.sentence)
            live = opening + self._read_subword(waiting[is_ready])
            waiting = waiting[~is_ready]
            if len(live.sentence):
                live = self._taken(live[live.sentence.argsort(stable=True)], waiting)
        return self._parses()

    def _successors(self, live: _Hypotheses) -> tuple[_Hypotheses, _Hypotheses]:
        """The best successors that open or close a node, and those that read the next subword or the end."""
        pointer = self.pointer[live.sentence]
        subwords, links = self.subwords[pointer], self.stacks.links[live.state]
        at_end, within_limit = subwords == END, live.run < self.run_limit[pointer]
        tops = self.stacks.tops(live.state)
        actions = self.stacks.action_scores(live.state, tops)
        allowed = allowed_actions(self.config, links[:, TOKEN], links[:, OPEN_NODES])
        is_top_down = self.config.strategy == "td"
        # The last open node may close early only where a left-corner NT can still take it as a first child.
        may_close = (links[:, OPEN_NODES] > 1) | at_end | (within_limit & (not is_top_down))
        legal = (allowed.open & within_limit)[:, None].repeat(1, actions.shape[1])
        legal[:, SHIFT] = torch.where(at_end, allowed.end, allowed.shift)
        legal[:, FINISH], legal[:, -1] = False, allowed.reduce & may_close
        actions[:, SHIFT] = torch.where(at_end, 0 if is_top_down else actions[:, FINISH], actions[:, SHIFT])
        if self.beam.renormalise:
            actions = actions.masked_fill(~legal, -math.inf).log_softmax(1)
        scores = live.score[:, None] + actions
        may_read = (legal[:, SHIFT] & ~at_end & (scores[:, SHIFT] > self.cutoff[live.sentence])).nonzero()[:, 0]
        if len(may_read):
            scores[may_read, SHIFT] += self.stacks.subword_scores(
                live.state[may_read], tops[may_read], subwords[may_read]
            )
        parents, columns = (legal & (scores > self.cutoff[live.sentence, None])).nonzero().T
        order = _best_first(live.sentence[parents], scores[parents, columns])
        parents, columns = parents[order], columns[order]

        sentences, reads = live.sentence[parents], columns == SHIFT
        kept = ranks_within(sentences) < self.beam.size
        kept[reads] |= ranks_within(sentences[reads]) < self.beam.fast_track
        parents, columns, reads = parents[kept], columns[kept], reads[kept]
        successors = live[parents]
        successors.score = scores[parents, columns]
        successors.token = torch.where(reads, subwords[parents], columns - FIRST_NT + self.config.num_subwords)
        successors.run = torch.where(reads, 0, successors.run + (columns < actions.shape[1] - 1))
        return successors[~reads], successors[reads]

    def _word_beam(self, waiting: _Hypotheses) -> _Hypotheses:
        order = _best_first(waiting.sentence, waiting.score)
        ranks = ranks_within(waiting.sentence[order])
        last = order[ranks == self.beam.word_size - 1]
        self.cutoff[waiting.sentence[last]] = waiting.score[last]
        return waiting[order[ranks < self.beam.word_size]]

    def _read_subword(self, ready: _Hypotheses) -> _Hypotheses:
        """Record the word beams, sorted best first, of sentences that move on; return those that have not ended."""
        is_best = ranks_within(ready.sentence) == 0
        best, beam_of = ready[is_best], is_best.cumsum(0) - 1
        mass = torch.zeros_like(best.score).index_add_(0, beam_of, (ready.score - best.score[beam_of]).exp())
        self.log_prefixes[self.pointer[best.sentence]] = best.score + mass.log()
        self.best_trail[best.sentence] = torch.where(best.token == END, best.trail, -1)
        self.pointer[best.sentence] += 1
        self.cutoff[best.sentence] = -math.inf
        return ready[ready.token != END]

    def _taken(self, live: _Hypotheses, waiting: _Hypotheses) -> _Hypotheses:
        self.trails.append(torch.stack([live.trail, live.token], 1).int())
        live.trail = self.trail_length + torch.arange(len(live.trail), device=live.trail.device)
        self.trail_length += len(live.trail)
        live.state = self.stacks.push(live.state, live.token, self.inner, waiting.state)
        return live

    def _parses(self) -> list[Parse]:
        """A model whose weights are NaN finds no parse: its prefixes are NaN and its derivation is empty."""
        trails = torch.cat(self.trails).cpu().numpy() if self.trails else np.empty((0, 2), np.int32)
        prefixes = np.split(self.log_prefixes.cpu().numpy(), self.ended.offsets[1:-1])
        parses = []
        for log_prefixes, entry in zip(prefixes, self.best_trail.tolist(), strict=True):
            tokens = []
            while entry >= 0:
                entry, token = trails[entry].tolist()
                tokens.append(token)
            parses.append(Parse(log_prefixes, tokens[::-1]))
        return parses
