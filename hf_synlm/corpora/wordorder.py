"""The builder of hf_synlm/wordorder."""

from hf_synlm.corpora.builders import SampledBuilder, configs_of


class Builder(SampledBuilder):
    BUILDER_CONFIGS = configs_of("wordorder")

    @staticmethod
    def dataset() -> str:
        return "wordorder"
