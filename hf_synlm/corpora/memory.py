"""The builder of hf_synlm/memory."""

from hf_synlm.corpora.builders import SampledBuilder, configs_of


class Builder(SampledBuilder):
    BUILDER_CONFIGS = configs_of("memory")

    @staticmethod
    def dataset() -> str:
        return "memory"
