"""Running any study, and opening its folder, from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_synlm.io.errors import error_at
from hf_synlm.io.notes import kept_notes, note
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.outputs import notes_of, publish, write_outputs
from hf_synlm.studies.registry import study_named
from hf_synlm.studies.runner import Runner
from hf_synlm.studies.study import Results

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def run_study(
    study: str, out: str | Path, *, config: str | Path | None = None, **settings: Any
) -> dict[str, "pd.DataFrame"]:
    """Compute what the folder lacks, write its tables and report, and return the tables as `load_run` does.

    `settings` are the keys of the study's config file, and win over those of `config`.
    """
    with kept_notes():  # each is given once
        results, _ = Runner(study_named(study), Path(out), config, settings).run()
        return results.frames()


def load_run(folder: str | Path) -> dict[str, "pd.DataFrame"]:
    """The tables of a finished or interrupted run, by the names of its CSV files: `perplexities`, `scores`, `kl`…"""
    return _results(folder).frames()


def plot(folder: str | Path, name: str) -> "Figure":
    """One figure of a run's report, by the name of its PDF file, such as `heat_map`."""
    sections = {known: section for section in _results(folder).page().sections for known in section.figures}
    if name not in sections:
        known = f"it has {', '.join(sections)}" if sections else "it has none, as no fold has every language"
        raise error_at(folder, None, f"this run has no figure {name!r}; {known}")
    return sections[name].figure(name)


def write_report(folder: str | Path) -> tuple[Results, str]:
    """Renew a folder's tables and report, with the files for a paper. Also returns the main table as text."""
    opened = RunFolder.existing(Path(folder))
    with opened.locked():
        return write_outputs(study_named(opened.description["study"]), opened, for_paper=True)


def write_pooled_report(folders: Sequence[str | Path], out: Path) -> tuple[Results, str]:
    """The same for several runs of the word-order study, each fold of each as one replicate."""
    from hf_synlm.studies.wordorder.study import WordOrderStudy

    if (out / "run.json").exists():
        raise error_at(out, None, "this is a run folder, whose report is its own; choose another --out")
    opened = [RunFolder.existing(Path(folder)) for folder in folders]
    results = WordOrderStudy.results(*opened)
    notes = [text for folder in opened for text in notes_of(WordOrderStudy, folder)]
    return results, publish(out, results, notes, for_paper=True)


def _results(folder: str | Path) -> Results:
    opened = RunFolder.existing(Path(folder))
    study = study_named(opened.description["study"])
    for text in study.outdated(opened):
        note(text)
    return study.results(opened)
