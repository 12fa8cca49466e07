"""The builder behind `datasets.load_dataset("hf_synlm/wordorder")`."""

from hf_synlm.data.hub.builders import RowsBuilder, configs_of


class WordOrderBuilder(RowsBuilder):
    """Builds one fold of a grammar or a treebank, in one word order."""

    BUILDER_CONFIGS = configs_of("wordorder")

    @staticmethod
    def dataset() -> str:
        """Return the name by which the base class finds this dataset's rows."""
        return "wordorder"


BUILDER = WordOrderBuilder  # `builders.load_dataset` looks for this name in each dataset's module
