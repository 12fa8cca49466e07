"""The builder behind `datasets.load_dataset("hf_synlm/memory")`."""

from hf_synlm.data.hub.builders import RowsBuilder, configs_of


class MemoryBuilder(RowsBuilder):
    """Builds the perfect binary trees of the memory study."""

    BUILDER_CONFIGS = configs_of("memory")

    @staticmethod
    def dataset() -> str:
        return "memory"


BUILDER = MemoryBuilder  # `builders.load_dataset` finds the class by this name
