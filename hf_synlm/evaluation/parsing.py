"""The best trees of a user's sentences under a syntactic model."""

from itertools import compress

from hf_synlm.data.texts import Texts
from hf_synlm.evaluation.score_notes import note_unknown, unknown_words
from hf_synlm.evaluation.stimuli import Stimuli
from hf_synlm.io.notes import note
from hf_synlm.models.language_model import LanguageModel, Method


def parse_stimuli(
    stimuli: Stimuli, model: LanguageModel, method: Method, guide: object
) -> tuple[list[str], float | None]:
    """Find the likeliest tree of each sentence.

    Args:
        stimuli: The sentences, which may be gold trees.
        model: A syntactic model.
        method: How it searches.
        guide: A grammar or trees that the search keeps, or None.

    Returns:
        The trees in brackets, and their bracket F1 if the stimuli are gold trees.
    """
    sentences = stimuli.texts(model.word_spans)  # the model says where each word starts and ends
    texts = Texts(sentences, stimuli.trees, guide=guide)
    scores = model.score(texts, method)
    words = [word for text in texts.sentences for word in text.words]
    unknown = list(compress(words, unknown_words(texts, scores)))
    note_unknown(model, method, unknown, len(words))
    if stimuli.trees is not None and "bracket_f1" not in scores.summary:
        note(
            f"there is no bracket F1, as {model.name} does not read the punctuation of these trees"
        )
    # `best_trees` is None if the `method` scored without a search.
    trees = scores.best_trees() if scores.best_trees else []
    return trees, scores.summary.get("bracket_f1")
