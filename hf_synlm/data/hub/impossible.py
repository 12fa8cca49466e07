"""The builder of hf_synlm/impossible."""

import datasets

from hf_synlm.data.hub.builders import RowsBuilder
from hf_synlm.data.perturbations import PUBLISHED


class ImpossibleBuilder(RowsBuilder):
    """Builds one impossible language of a text."""

    BUILDER_CONFIGS = [datasets.BuilderConfig(name) for name in PUBLISHED]  # noqa: RUF012

    @staticmethod
    def dataset() -> str:
        return "impossible"


BUILDER = ImpossibleBuilder
