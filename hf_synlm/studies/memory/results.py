"""A memory run's table and report."""

import math
from functools import partial

import pandas as pd

from hf_synlm.reporting.page import Page, Section
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.memory.settings import TEXT_ONLY
from hf_synlm.studies.memory.tables import kl_tables

_COLUMNS = [
    "grammar", "k", "m", "kl", "kl_corpus", "structure_accuracy", "model", "exact", "standard_error", "cross_entropy",
]  # fmt: skip


def kl_frame(folder: RunFolder) -> pd.DataFrame:
    cells = sorted(folder.results, key=lambda key: (*key[:3], math.inf if key[3] == TEXT_ONLY else key[3]))
    rows = [{"model": key[0], "grammar": key[1], "k": key[2], "m": str(key[3])} | folder.results[key] for key in cells]
    return pd.DataFrame(rows).assign(exact=folder.description["settings"]["exact"])[_COLUMNS]


def memory_page(folder: RunFolder, kl: pd.DataFrame) -> Page:
    from hf_synlm.studies.memory import figures

    tables, chains = kl_tables(kl), folder.description["chains"]
    text = (
        f"The first words of one sentence of {chains['language']}. A box is one memory token: the roots of the "
        "finished subtrees that cover the words so far. With k ≥ m a model sees the last box and the words since."
    )
    sections = [Section("Memory tokens", text, figures={"chains": partial(figures.chains, chains["sequences"])})]
    grids = kl.groupby(["model", "grammar"], sort=False)
    for (title, table), ((model, grammar), own) in zip(tables.items(), grids, strict=True):
        sections.append(Section(title, "", [table], {f"kl_{model}_{grammar}": partial(figures.kl_panels, own)}))
    return Page("Memory study", [], tables, sections, folder.description)
