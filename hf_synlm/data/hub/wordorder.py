"""The builder of hf_synlm/wordorder."""

from hf_synlm.data.hub.builders import RowsBuilder, configs_of


class WordOrderBuilder(RowsBuilder):
    """Builds one fold of a grammar or a treebank, in one word order."""

    BUILDER_CONFIGS = configs_of("wordorder")

    @staticmethod
    def dataset() -> str:
        return "wordorder"


BUILDER = WordOrderBuilder
