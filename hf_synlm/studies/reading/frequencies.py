"""Each word's log frequency: from a column of logs, from a column of counts, or from wordfreq."""

import re

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note, note_at
from hf_synlm.studies.reading.settings import ReadingSettings
from hf_synlm.studies.reading.word_rows import WordRows
from hf_synlm.studies.reading.words import of_each_form

# Even in bits, and in a corpus of a trillion words, no two log frequencies are further apart.
_WIDEST_LOGS = 40
# If no value is above this, the column holds proportions, or else logs that are negative.
_LARGEST_PROPORTION = 0.2
# Raw frequencies are so skewed that their median is under this share of their largest.
_RAW_MEDIAN_SHARE = 0.1
# Languages that wordfreq lists under another code.
_LISTED_AS = {"no": "nb", "hr": "sh", "bs": "sh", "sr": "sh", "tl": "fil", "iw": "he"}
_ZIPF_OF_CERTAINTY = 9  # a Zipf value is the log10 of a word's count in a billion words
_APOSTROPHES = str.maketrans("’‘ʼ", "'''")


class FrequencyReader:
    """Gives log frequencies in the way that the settings name.

    It first reads the table of times that are fitted, and then any table of words to predict.

    Raises:
        InputError: If the settings name no source of frequencies, or several.
    """

    def __init__(self, settings: ReadingSettings) -> None:
        sources = [settings.frequency, settings.counts, settings.language]
        if sum(map(bool, sources)) != 1:
            raise InputError(
                "the baseline needs one source of frequencies: --frequency COLUMN for logs, "
                "--counts COLUMN for counts or rates, or --language, such as en"
            )
        self._settings = settings
        # If some counts are 0, the smallest other count is added to all. The first table decides
        # this, so that a count has the same log in any later one. Until then it is None.
        self._added_to_counts: float | None = None

    def log_frequencies(self, rows: WordRows) -> Floats:
        """Return the log frequency of each word in a table's rows, or NaN for an empty cell."""
        settings = self._settings
        if settings.frequency:
            return _checked_logs(rows, settings.frequency)
        if settings.counts:
            return self._logs_of_counts(rows, settings.counts)
        return _looked_up(rows.forms, str(settings.language))

    def _logs_of_counts(self, rows: WordRows, name: str) -> Floats:
        counts = rows.shared_numbers(name)  # one for each word, which may have a row per reader
        counts_of_rows = rows.numbers(name)
        column = rows.table.find(name)
        advice = "empty the cell if it has no value, or give a column of logs as --frequency"
        rows.refuse(counts_of_rows < 0, column, f"is negative, so it is no count; {advice}")
        _require_variation(rows, name, counts)
        if self._added_to_counts is None:
            self._added_to_counts = counts[counts > 0].min() if (counts == 0).any() else 0
            if self._added_to_counts:
                added = f"{self._added_to_counts:g} was added to each before its log was taken"
                note_at(rows.table.path, None, f"some of {name} are 0, so {added}")
        if not self._added_to_counts:
            cause = "has no log, and no fitted word has it; write the smallest count in its place"
            rows.refuse(counts_of_rows == 0, column, cause)
        return np.log10(counts + self._added_to_counts)


def _require_variation(rows: WordRows, name: str, values: Floats) -> None:
    known = values[~np.isnan(values)]
    if len(known) == 0 or known.min() == known.max():
        raise error_at(rows.table.path, None, f"the frequency column {name} is constant or empty")


def _checked_logs(rows: WordRows, name: str) -> Floats:
    """Return a column as it is, unless it cannot hold the logs of words' frequencies."""
    values = rows.shared_numbers(name)
    _require_variation(rows, name, values)
    known = values[~np.isnan(values)]
    low, median, high = np.quantile(known, [0, 0.5, 1])
    is_too_wide = max(high - low, high, -low) > _WIDEST_LOGS
    # Raw frequencies are those of which no log was taken. A few may be a code for no value, such
    # as -1. But a column that is mostly negative, or goes far below 0, holds logs.
    is_skewed = max(median, -low) < _RAW_MEDIAN_SHARE * high
    is_raw = median >= 0 and (0 < high <= _LARGEST_PROPORTION or is_skewed)
    if is_too_wide or is_raw:
        spread = f"{name} goes from {low:g} to {high:g}, with the median {median:g}"
        cure = f"give --counts {name} for counts or rates, and empty any cell that is a code"
        raise error_at(rows.table.path, None, f"{spread}, so it holds no log frequencies; {cure}")
    if (known == known.round()).all():
        doubt = f"if they are counts, give --counts {name}"
        note_at(rows.table.path, None, f"{name} holds only whole numbers, as logs; {doubt}")
    return values


def _looked_up(forms: list[str], language: str) -> Floats:
    """Return wordfreq's Zipf values. A word that its list lacks is as rare as the rarest in it."""
    code = re.split("[-_]", language.strip().lower())[0]
    code = _LISTED_AS.get(code, code)
    try:
        import wordfreq

        # For another language, wordfreq would take the nearest that it has.
        if code not in wordfreq.available_languages():
            known = some(sorted([*wordfreq.available_languages(), *_LISTED_AS]), 60)
            advice = f"give --frequency or --counts, or one of {known}"
            raise InputError(f"wordfreq has no language {language!r}; {advice}")
        # Its list has a bin for each hundredth of a Zipf unit, from a frequency of 1 downwards.
        last_bin = len(wordfreq.get_frequency_list(code)) - 1
        zipf = {
            form: wordfreq.zipf_frequency(form.translate(_APOSTROPHES), code)
            for form in dict.fromkeys(forms)
        }
    except ImportError as error:
        package = "'hf_synlm[frequencies]'" if error.name == "wordfreq" else "'wordfreq[cjk]'"
        cause = f"--language {language} needs {error.name}: pip install {package}"
        raise InputError(cause) from error

    lowest = round(_ZIPF_OF_CERTAINTY - last_bin / 100, 2)
    # wordfreq gives 0 to whatever it lacks. For mere punctuation, that needs no note.
    unknown = [form for form, value in zipf.items() if not value and any(map(str.isalnum, form))]
    if unknown:
        count = f"{len(unknown):,} of {len(zipf):,} different words"
        fate = f"which get its lowest value, {lowest:g}"
        note(f"wordfreq's list for {code} lacks {count}, {fate}: {some(unknown)}")
    return of_each_form(forms, lambda form: max(zipf[form], lowest))
