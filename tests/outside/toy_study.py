"""A study from outside the package: the mean length of each grammar's sentences."""

import pandas as pd

from hf_synlm import load_grammar
from hf_synlm.reporting.page import Page, Section
from hf_synlm.reporting.tables import TextTable
from hf_synlm.studies.registry import register_study
from hf_synlm.studies.settings import CommaList, StudySettings
from hf_synlm.studies.study import Job, Outcome, Results, Study
from hf_synlm.trees.sampling import sample_trees


class LengthSettings(StudySettings):
    grammars: CommaList[str] = ["memory"]  # noqa: RUF012


class Lengths(Study):
    name, schema = "lengths", LengthSettings

    def __init__(self, config, folder):
        super().__init__(config, folder)
        self.model_settings = {"mean": {}}

    def jobs(self, folder, is_done):
        return [
            Job((("mean", name),), name)
            for name in self.config.grammars
            if not is_done(("mean", name))
        ]

    def work(self, job, device):
        trees = sample_trees(load_grammar(job.task), 10, self.config.seed)
        return Outcome({job.keys[0]: trees.sentences.lengths.mean()})

    @classmethod
    def results(cls, folder):
        frame = pd.DataFrame(
            [(key[1], value) for key, value in folder.results.items()],
            columns=["grammar", "length"],
        )
        table = TextTable.of(frame.set_index("grammar"), ".1f")
        page = Page(
            "Lengths", [], {"": table}, [Section("Lengths", tables=[table])], folder.description
        )
        return Results(lambda: {"lengths": frame}, lambda: page)


register_study(Lengths)
