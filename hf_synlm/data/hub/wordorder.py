"""The builder of hf_synlm/wordorder."""

from hf_synlm.data.hub.builders import RowsBuilder, configs_of


class WordOrderBuilder(RowsBuilder):
    BUILDER_CONFIGS = configs_of("wordorder")

    @staticmethod
    def dataset() -> str:
        return "wordorder"


BUILDER = WordOrderBuilder
