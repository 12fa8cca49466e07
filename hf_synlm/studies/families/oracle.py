"""The true grammar as a row of the table."""

from collections.abc import Sequence

from hf_synlm.corpora.folds import Corpus
from hf_synlm.grammar.oracle import Oracle
from hf_synlm.studies.config import WordOrderConfig
from hf_synlm.studies.families.custom import PerWord
from hf_synlm.studies.families.protocol import Family, Stages

ORACLE = "oracle"


class OracleFamily(Family):
    def name(self, typed: str, config: WordOrderConfig) -> str | None:
        return ORACLE if typed.lower() == ORACLE else None

    def fit(self, models: Sequence[str], corpora: Sequence[Corpus], config: WordOrderConfig, device: str) -> Stages:
        [corpus] = corpora
        oracle = Oracle(corpus.grammar)
        yield PerWord(ORACLE, corpus, lambda forest: oracle.sentence_nats(forest.sentences))
