"""A run folder's results as data frames. Each frame is also the CSV file of its name."""

from pathlib import Path

import pandas as pd

from hf_synlm.runs.store import RunFolder
from hf_synlm.studies.config import TEXT_ONLY
from hf_synlm.studies.wordorder.results import WordOrderRun


def load_run(folder: str | Path) -> dict[str, pd.DataFrame]:
    """The tables of a finished or interrupted run, by the names of its CSV files: `perplexities`, `scores`, `kl`…"""
    return open_run(Path(folder)).frames


def open_run(path: Path) -> "WordOrderRun | MemoryRun":
    folder = RunFolder.existing(path)
    return MemoryRun(folder) if folder.description["study"] == "memory" else WordOrderRun(folder)


class MemoryRun:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.description = folder, folder.description
        cells = sorted(folder.results, key=lambda key: (*key[:3], float("inf") if key[3] == TEXT_ONLY else key[3]))
        rows = [
            {"model": key[0], "grammar": key[1], "k": key[2], "m": str(key[3])} | folder.results[key] for key in cells
        ]
        self.kl = pd.DataFrame(rows).assign(exact=self.description["settings"]["exact"])[
            [
                "grammar",
                "k",
                "m",
                "kl",
                "kl_corpus",
                "structure_accuracy",
                "model",
                "exact",
                "standard_error",
                "cross_entropy",
            ]
        ]
        self.frames = {"kl": self.kl}
