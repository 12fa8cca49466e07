"""Which rows of a table are fitted, and why each of the others is left out.

A word is one place in one text, so the table has a row for each of its readers.
"""

from collections.abc import Mapping

import numpy as np

from hf_synlm.arrays import Bools, Floats
from hf_synlm.io.errors import some
from hf_synlm.studies.reading.words import NO_WORD, Status, Trials


class Selection:
    """The rows that one regression uses. All predictors are fitted to the same rows.

    Args:
        trials: The table.
        response: The name of one of its responses.
        spillover: How many earlier words a word needs in its text, each with all its values.
        predictors: Each predictor's value for each word.
        keep_punctuation: Whether words that end in punctuation are fitted.

    Attributes:
        is_used: [rows] Whether each row is fitted.
        left_out: The number of other rows, each under the first reason that holds for it.
        lost_to: By the name of a column or predictor, the rows that are lost for lack of it.
    """

    def __init__(
        self,
        trials: Trials,
        response: str,
        spillover: int,
        predictors: Mapping[str, Floats],
        keep_punctuation: bool,
    ) -> None:
        self._trials = trials
        self.spillover = spillover
        self.is_used: Bools = np.ones(len(trials.rows), bool)
        self.left_out: dict[str, int] = {}
        self.lost_to: dict[str, int] = {}
        words = trials.words

        times = trials.responses[response]
        # A CODE is a value that `--missing` names, such as -99. `reasons` has each status in words.
        for status in (Status.EMPTY, Status.CODE, Status.OUT_OF_RANGE):
            self._leave_out(times.reasons[status], times.statuses == status)
        # Places in a text count from 1. The first word is left out even without spillover.
        first_words = f"one of a text's first {spillover} words"
        if spillover < 2:
            first_words = "the first word of a text"
        self._leave_out_words(first_words, words.places <= max(spillover, 1))
        if not keep_punctuation:
            self._leave_out_words("the word ends in punctuation", words.ends_in_punctuation)
        for lag in range(1, spillover + 1):
            self._leave_out_words("the table lacks a word before it", words.earlier(lag) == NO_WORD)

        where = ", here or at a word before" if spillover else ""
        lacks_frequency = self._lacks(words.log_frequency)
        self._leave_out_lacking(f"no frequency{where}", {"frequency": lacks_frequency})
        for term in trials.terms:
            name = f"the baseline's {term.name}"
            self._leave_out_lacking(f"no value of {name}", {name: np.isnan(term.values)})
        lacking = {name: self._lacks(values) for name, values in predictors.items()}
        names = [name for name, lacks in lacking.items() if (lacks & self.is_used).any()]
        self._leave_out_lacking(f"no finite value of {some(names, 3)}{where}", lacking)

    def _lacks(self, values: Floats) -> Bools:
        """Mark the rows whose word lacks a finite value, or has a spillover word that does."""
        words = self._trials.words
        lacks = np.zeros(len(words), bool)
        for lag in range(self.spillover + 1):
            lacks |= ~np.isfinite(words.lagged(values, lag))
        return lacks[self._trials.word_of_row]

    def _leave_out(self, reason: str, holds: Bools) -> None:
        """Leave out the rows for which a reason `holds`, which is a mask of [rows]."""
        count = int(np.count_nonzero(self.is_used & holds))
        if count:
            self.left_out[reason] = self.left_out.get(reason, 0) + count
            self.is_used &= ~holds

    def _leave_out_words(self, reason: str, holds: Bools) -> None:
        """Leave out all rows of the words for which a reason `holds`, a mask of [words]."""
        self._leave_out(reason, holds[self._trials.word_of_row])

    def _leave_out_lacking(self, reason: str, lacking: Mapping[str, Bools]) -> None:
        """Leave out the rows that `lacking` marks, and count them in `lost_to` under its keys."""
        # Count first, so that a row which lacks several predictors counts against each.
        for name, lacks in lacking.items():
            lost = int(np.count_nonzero(self.is_used & lacks))
            # A predictor may itself be called "frequency", and must not replace that count.
            self.lost_to[name] = self.lost_to.get(name, 0) + lost
        for lacks in lacking.values():
            self._leave_out(reason, lacks)
