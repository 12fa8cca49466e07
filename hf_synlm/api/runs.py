"""Opening a run folder from Python."""

from pathlib import Path
from typing import TYPE_CHECKING

from hf_synlm.io.errors import error_at
from hf_synlm.io.notes import note
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.registry import study_named
from hf_synlm.studies.study import Results

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def load_run(folder: str | Path) -> dict[str, "pd.DataFrame"]:
    """Read the tables of a finished or interrupted run. Nothing in the folder changes.

    Returns data frames by the names of the run's CSV files: `perplexities`, `scores`, `kl` and so on.

    >>> load_run("results")["perplexities"]
    """
    return _results(folder).frames()


def plot(folder: str | Path, name: str, figure_width: float | None = None) -> "Figure":
    """Draw one figure of a run's report.

    `name` is that of its PDF file; a wrong one lists the right ones. `figure_width` is in inches: 3.3 fits a
    journal's column. Returns a matplotlib figure.

    >>> plot("results", "heat_map").savefig("heat_map.png")
    """
    sections = {
        known: section for section in _results(folder).page().sections for known in section.figures
    }
    if name not in sections:
        known = (
            f"it has {', '.join(sections)}"
            if sections
            else "it has none, as no fold has every language"
        )
        raise error_at(folder, None, f"this run has no figure {name!r}; {known}")
    return sections[name].figure(name, figure_width)


def _results(folder: str | Path) -> Results:
    opened = RunFolder.existing(Path(folder))
    study = study_named(opened.description["study"])
    for text in study.outdated(opened):
        note(text)
    return study.results(opened)
