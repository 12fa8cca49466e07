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

    >>> load_run("results")["perplexities"]

    Args:
        folder: The run folder of any study.

    Returns:
        Data frames by the names of the run's CSV files, such as `perplexities`, `scores` or `kl`.
    """
    return _results(folder).frames()


def plot(folder: str | Path, name: str, figure_width: float | None = None) -> "Figure":
    """Draw one figure of a run's report.

    >>> plot("results", "heat_map").savefig("heat_map.png")

    Args:
        folder: The run folder of any study.
        name: The figure's name, which is that of its PDF file without `.pdf`.
        figure_width: The width in inches. A journal's column is about 3.3.

    Returns:
        A matplotlib figure, which you can change and save.

    Raises:
        InputError: If the run has no such figure. The message lists those that it has.
    """
    page = _results(folder).page()
    sections = {known: section for section in page.sections for known in section.figures}
    if name not in sections:
        available = ", ".join(sections) or "none"
        raise error_at(folder, None, f"this run has no figure {name!r}; it has {available}")
    return sections[name].figure(name, figure_width)


def _results(folder: str | Path) -> Results:
    """Open a run's results, with a note on any that older code computed."""
    opened = RunFolder.existing(Path(folder))
    study = study_named(opened.description["study"])
    for text in study.outdated(opened):
        note(text)
    return study.results(opened)
