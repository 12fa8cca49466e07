"""The builder of hf_synlm/memory."""

from hf_synlm.data.hub.builders import RowsBuilder, configs_of


class Builder(RowsBuilder):
    BUILDER_CONFIGS = configs_of("memory")

    @staticmethod
    def dataset() -> str:
        return "memory"
