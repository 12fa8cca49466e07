"""The interface through which every model scores text.

`LanguageModel.score` takes texts and a `Method`, and gives each token's surprisal and its span.
The span of a token is the range of the text's characters that it covers.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from hf_synlm.data.joining import Span
from hf_synlm.data.preparation import Preparation
from hf_synlm.data.texts import Text, Texts, word_spans
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.measures import measures_named
from hf_synlm.models.scores import Scores
from hf_synlm.search.beam import Beam, WideningBeam

Masking = Literal["word-l2r", "original"]
DEFAULT_MASKING: Masking = "word-l2r"
TreeChoice = Literal["auto", "given", "search", "sum"]


@dataclass(frozen=True, kw_only=True)
class Method:
    """The options for scoring texts. A model uses those that apply to it.

    Attributes:
        preparation: How a model that this package trained prepares text. A step that is None is
            done as in its training.
        start_token: Whether a pretrained model reads a start token before the text.
        start_with: That token. By default it is the one that began a document in pretraining.
        word_ends: Whether a word's surprisal under a pretrained model includes the cost of the word
            ending there (Pimentel and Meister 2024; Oh and Schuler 2024).
        masking: What a masked model hides besides the scored token. `word-l2r`, the default, hides
            the rest of its word, and `original` hides nothing else.
        ends: Whether the cost of a text's end is wanted. If not, it may be NaN.
        measures: Other values to give for each token, such as `entropy`.
        trees: What a syntactic model scores: the `given` trees, those that a `search` finds, or the
            `sum` over the given trees and the guide's. Given trees and a guide, whose trees a
            search never prunes, come with the texts. `auto` searches if there are no given trees,
            if there is a guide, or if the model is an RNNG or a Transformer Grammar. Otherwise it
            takes the given trees.
        tags: Whether given trees have part-of-speech tags, which are dropped. With None, this is
            judged from the trees' labels.
        beam: The width of a search. By default it is widened until the scores stop changing.
        in_blocks: Whether a model that was trained on blocks of tokens, which cross sentence
            boundaries, also reads the texts in such blocks.
        batch_size: Roughly how many sentences go through the model at once.

    Example:
        >>> model = load_model("distilbert/distilgpt2")
        >>> model.score(["The owl sleeps."], Method(measures=("entropy",)))
    """

    preparation: Preparation = field(default_factory=Preparation)
    start_token: bool = True
    start_with: str | None = None
    word_ends: bool = True
    masking: Masking | None = None
    ends: bool = True
    measures: tuple[str, ...] = ()
    trees: TreeChoice = "auto"
    tags: bool | None = None
    beam: Beam = field(default_factory=WideningBeam)
    in_blocks: bool = False
    batch_size: int = 32

    def __post_init__(self) -> None:
        if isinstance(self.measures, str):  # or else each letter would be taken for a name
            object.__setattr__(self, "measures", measures_named(self.measures))
        if self.batch_size < 1:
            raise InputError("--batch-size must be at least 1")
        if self.start_with is not None and not self.start_token:
            raise InputError("give --start-with or --no-start-token, not both")
        if self.masking not in (None, *get_args(Masking)):
            raise InputError(f"--masking must be word-l2r or original, not {self.masking!r}")
        if self.trees not in get_args(TreeChoice):
            raise InputError(f"trees must be auto, given, search or sum, not {self.trees!r}")


class LanguageModel:
    """Any model that assigns a cost to text. `load_model` returns one.

    A cost is a negative log probability. A family of models implements `token_scores`, and lists
    its `abilities`.

    Attributes:
        name: What messages and tables call the model.
        commit: The hash of its commit on the Hub, or None if it was not loaded from there.
        quantity: What its costs are called in a table: `surprisal` or `pseudo_surprisal`.
        abilities: The names of the measures that it can give, and any of these: `context` (it can
            read a sentence after those before it), `search` (it can find trees), `no_start_token`
            (its start token can be changed or left out), `masking` (it is a masked model),
            `fragments` (it can read part of a sentence), and `prefixes` (cutting off the end of a
            text does not change the earlier costs).
    """

    name: str
    commit: str | None = None
    quantity = "surprisal"
    abilities: Collection[str] = ()

    def score(self, texts: Texts | Sequence[str], method: Method | None = None) -> Scores:
        """Compute the surprisal of each token of some texts.

        Args:
            texts: Strings, each of which is read alone. With `Method(trees="given")`, a syntactic
                model takes each for a tree in brackets.
            method: The options for scoring. By default it is `Method()`.

        Returns:
            The `Scores`, which hold each token's bits and its span in the text.

        Raises:
            InputError: A text has no words, or the model cannot do what the method asks.

        Example:
            >>> scores = load_model("distilbert/distilgpt2").score(["The owl sleeps."])
            >>> scores.tokens.names(), scores.bits
        """
        method = method or Method()
        if not isinstance(texts, Texts):
            texts = self.texts_of([texts] if isinstance(texts, str) else texts, method)
        if not len(texts) or not all(text.words for text in texts.sentences):
            raise InputError("every text to score must have at least one word")
        self._require_abilities(texts, method)
        return self.token_scores(texts, method)

    def texts_of(self, strings: Sequence[str], method: Method) -> Texts:
        """Return the `strings` that `score` was given, as texts to score by this `method`."""
        return Texts([Text.of_cells([string], split=self.word_spans) for string in strings])

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        """Return the scores of `texts` under a `method`, both of which `score` has checked."""
        raise NotImplementedError

    def score_members(self, texts: Sequence[Texts], method: Method) -> list[Scores]:
        """Score with each member of a group of models that were trained together.

        Args:
            texts: The texts of each member.
            method: The options for scoring.

        Returns:
            The scores of each member.
        """
        return [
            self.member(index).token_scores(member_texts, method)
            for index, member_texts in enumerate(texts)
        ]

    def member(self, index: int) -> "LanguageModel":
        """Return the model at `index` of a group. A single model is a group of one."""
        return self

    def preparation(self, method: Method) -> Preparation:
        """Return what is done to a text, under this `method`, before the model reads it."""
        return Preparation()

    def word_spans(self, string: str) -> list[Span]:
        """Return where each word of a `string` starts and ends."""
        return word_spans(string)

    def unknown_among(self, words: Sequence[str], method: Method) -> set[str]:
        """Return those of the `words` that are outside the vocabulary, as `method` prepares them.

        The caller passes words that the model did not know, to find out whether --tokenize and
        --lowercase would help. A model that prepares nothing thus returns them all.
        """
        return set(words)

    def why_impossible(self, words: Sequence[str], first: int) -> str:
        """Explain why a sentence has probability zero.

        Args:
            words: The sentence's words.
            first: The position of the first impossible word, or `len(words)` for the end.

        Returns:
            The rest of a message that starts with, for example, "sentence 3".
        """
        place = repr(words[first]) if first < len(words) else "its end"
        return f"has no probability under {self.name} at {place}"

    def _require_abilities(self, texts: Texts, method: Method) -> None:
        if method.trees == "search" and "search" not in self.abilities:
            raise InputError(
                f"{self.name} is not an RNNG or another model of parser actions, so it cannot parse"
            )
        if texts.guide is not None and "search" not in self.abilities:
            raise InputError(
                f"--guide is for a model that searches over trees, and {self.name} does not"
            )
        if not method.start_token and "no_start_token" not in self.abilities:
            raise InputError(
                f"--no-start-token is for pretrained causal models; {self.name} always reads a "
                "start token"
            )
        if method.start_with is not None and "no_start_token" not in self.abilities:
            raise InputError(
                f"--start-with is for pretrained causal models; {self.name} has its own start token"
            )
        if method.masking and "masking" not in self.abilities:
            raise InputError(
                f"--masking is for masked language models, such as BERT, and {self.name} is not one"
            )
        lacking = [measure for measure in method.measures if measure not in self.abilities]
        if lacking:
            raise InputError(f"{self.name} cannot give the measure {lacking[0]}")
        has_context = texts.stories is not None  # a story is sentences that are read as one text
        if has_context and "context" not in self.abilities:
            note(f"{self.name} reads each sentence alone, so the context changes nothing")
