"""The one interface to every model: `score(texts, method)` gives each token's bits and its span."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from hf_synlm.data.joining import Span
from hf_synlm.data.preparation import Preparation
from hf_synlm.data.texts import Text, Texts, word_spans
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.scores import Scores
from hf_synlm.search.beam import Beam, WideningBeam

Masking = Literal["word-l2r", "original"]
DEFAULT_MASKING: Masking = "word-l2r"


@dataclass(frozen=True, kw_only=True)
class Method:
    """How texts are scored. A model uses the parts that apply to it.

    Attributes:
        preparation: Changes to the way in which a model trained here prepares text.
        start_token: Whether a pretrained model reads its start token first.
        start_with: That token. By default it is the one that began a document in pretraining.
        word_ends: Whether a pretrained model's word is charged for ending where it does.
        masking: What a masked model hides beside a token: the rest of its word (`word-l2r`, the default), or
            nothing (`original`).
        ends: Whether the end of a text is wanted. If not, its cost may be NaN.
        measures: Other values to give for each token, such as `entropy`.
        trees: What a syntactic model scores: the `given` trees, those that a `search` finds, or the `sum` over the
            given ones and the guide's. `auto` takes given trees, unless the model is a parser by design.
        tags: Whether given trees have part-of-speech tags to drop. None guesses.
        beam: The width of a search. By default it is widened until the scores settle.
        in_blocks: Whether a model that was trained on blocks that cross sentences reads the texts so too.
        batch_size: About so many sentences go through the model at once.

    >>> load_model("distilbert/distilgpt2").score(["The owl sleeps."], Method(measures=("entropy",)))
    """

    preparation: Preparation = field(default_factory=Preparation)
    start_token: bool = True
    start_with: str | None = None
    word_ends: bool = True
    masking: Masking | None = None
    ends: bool = True
    measures: tuple[str, ...] = ()
    trees: Literal["auto", "given", "search", "sum"] = "auto"
    tags: bool | None = None
    beam: Beam = field(default_factory=WideningBeam)
    in_blocks: bool = False
    batch_size: int = 32

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise InputError("--batch-size is at least 1")
        if self.start_with is not None and not self.start_token:
            raise InputError("give --start-with or --no-start-token, not both")
        if self.masking not in (None, *get_args(Masking)):
            raise InputError(f"--masking is word-l2r or original, not {self.masking!r}")


class LanguageModel:
    """Anything that gives text a cost. A family implements `token_scores`, and lists its `abilities`.

    Attributes:
        name: For messages and tables.
        commit: The hash of its commit on the Hub, or None if it was not loaded from there.
        quantity: What its bits are, as the name of a column.
        abilities: The measures that it gives, and any of: `context` (it reads a sentence after those before it),
            `search` (it finds trees), `no_start_token`, `masking`, `fragments` (it reads any run of words), and
            `prefixes` (cutting a text's end off changes no cost).
    """

    name: str
    commit: str | None = None
    quantity = "surprisal"
    abilities: Collection[str] = ()

    def score(self, texts: Texts | Sequence[str], method: Method | None = None) -> Scores:
        """Give each token's bits and its span.

        `texts` are strings, each read alone. `method` says how. Returns their `Scores`.

        >>> scores = load_model("distilbert/distilgpt2").score(["The owl sleeps."])
        >>> scores.tokens.names(), scores.bits
        """
        if not isinstance(texts, Texts):
            strings = [texts] if isinstance(texts, str) else texts
            texts = Texts([Text.of_cells([string], split=self.word_spans) for string in strings])
        if not len(texts) or not all(text.words for text in texts.sentences):
            raise InputError("a text to score has at least one word")
        method = method or Method()
        self._require_abilities(texts, method)
        return self.token_scores(texts, method)

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        """`score`, of texts and a method that have been checked."""
        raise NotImplementedError

    def score_members(self, texts: Sequence[Texts], method: Method) -> list[Scores]:
        """The batched form, for models that were trained as a group: member i scores `texts[i]`."""
        return [
            self.member(index).token_scores(its_texts, method)
            for index, its_texts in enumerate(texts)
        ]

    def member(self, index: int) -> "LanguageModel":
        """One model of a group. A lone model is a group of one."""
        return self

    def preparation(self, method: Method) -> Preparation:
        """What is done to a text before the model reads it."""
        return Preparation()

    def word_spans(self, string: str) -> list[Span]:
        """The words of a typed string."""
        return word_spans(string)

    def unknown_among(self, words: Sequence[str], method: Method) -> set[str]:
        """Those of these unknown words that it would not know under another method either."""
        return set(words)

    def why_impossible(self, words: Sequence[str], first: int) -> str:
        """Completes "sentence 3 …", where `first` is the place of the first word or end with no probability."""
        return f"has no probability under {self.name} at {repr(words[first]) if first < len(words) else 'its end'}"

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
                f"--no-start-token is for pretrained causal models; {self.name} always starts a sentence"
            )
        if method.start_with is not None and "no_start_token" not in self.abilities:
            raise InputError(
                f"--start-with is for pretrained causal models; {self.name} has its own start"
            )
        if method.masking and "masking" not in self.abilities:
            raise InputError(
                f"--masking is for masked language models, such as BERT, and {self.name} is not one"
            )
        if lacking := [measure for measure in method.measures if measure not in self.abilities]:
            raise InputError(f"{self.name} cannot give the measure {lacking[0]}")
        if texts.stories is not None and "context" not in self.abilities:
            note(f"{self.name} reads each sentence alone, so the context changes nothing")
