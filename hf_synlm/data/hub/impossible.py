"""The builder through which `datasets` loads the dataset hf_synlm/impossible.

Its languages are those of Kallini et al. (2024). Each changes a text by a rule that no human
language has, such as shuffling the words of each sentence.
"""

import datasets

from hf_synlm.data.hub.builders import RowsBuilder
from hf_synlm.data.perturbations import PUBLISHED


class ImpossibleBuilder(RowsBuilder):
    """Builds one impossible language of a text."""

    # There is a config for each of the paper's languages.
    BUILDER_CONFIGS = [datasets.BuilderConfig(name) for name in PUBLISHED]  # noqa: RUF012

    @staticmethod
    def dataset() -> str:
        """Return the name of the dataset whose rows this builds."""
        return "impossible"


BUILDER = ImpossibleBuilder  # `builders.load_dataset` finds the class by this name
