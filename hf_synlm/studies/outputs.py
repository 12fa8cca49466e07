"""The files that a run folder derives from its results."""

from urllib.parse import quote

from hf_synlm.inputs.files import write_atomically
from hf_synlm.report.drawing import saved, styled
from hf_synlm.report.page import Page, Section
from hf_synlm.runs.store import TABLE_NAMES
from hf_synlm.studies.memory import figures as memory_figures
from hf_synlm.studies.memory.tables import kl_tables
from hf_synlm.studies.runs import MemoryRun, WordOrderRun
from hf_synlm.studies.wordorder.page import wordorder_page


def write_outputs(run: WordOrderRun | MemoryRun, for_paper: bool = False) -> str:
    """The CSV files and report.html, and `for_paper` the PDF figures and the table. Returns the table as text."""
    out = run.folder.path
    for name in TABLE_NAMES:
        if name in run.frames:
            write_atomically(out / f"{name}.csv", run.frames[name].to_csv(index=False, lineterminator="\n"))
        else:
            (out / f"{name}.csv").unlink(missing_ok=True)
    with styled():
        page = _memory_page(run) if isinstance(run, MemoryRun) else wordorder_page(run)
        write_atomically(out / "report.html", page.html())
        if for_paper:
            for section in page.sections:
                for name, figure in section.figures.items():
                    write_atomically(out / "figures" / f"{quote(name, safe='')}.pdf", saved(figure, "pdf"))
            titled = [(f"{title}\n" if title else "", table) for title, table in page.tables.items()]
            write_atomically(
                out / "table.md", "\n".join(f"{title}\n{table.markdown()}".lstrip() for title, table in titled)
            )
            write_atomically(
                out / "table.tex", "\n".join(f"{title and '% '}{title}{table.latex()}" for title, table in titled)
            )
    return page.text()


def _memory_page(run: MemoryRun) -> Page:
    tables, chains = kl_tables(run.kl), run.description["chains"]
    text = (
        f"The first words of one sentence of {chains['language']}. A "
        "box is one memory token: the roots of the finished "
        "subtrees that cover the words so far. A model with k ≥ m always sees the last box and the words since."
    )
    sections = [Section("Memory tokens", text, figures={"chains": memory_figures.chains(chains["sequences"])})]
    for (title, table), ((model, grammar), own) in zip(
        tables.items(), run.kl.groupby(["model", "grammar"], sort=False), strict=True
    ):
        sections.append(
            Section(title, tables=[table], figures={f"kl_{model}_{grammar}": memory_figures.kl_panels(own)})
        )
    return Page("Memory study", [], tables, sections, run.description)
