"""Finding the tables of a CLDF dataset, and their columns, through its metadata file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_synlm.io.documents import parse_json
from hf_synlm.io.errors import error_at
from hf_synlm.io.files import read_text
from hf_synlm.io.tables import column_name

# The usual name of the column that holds each of CLDF's properties, where it is not the property's.
_USUAL_NAMES = {
    "languageReference": "language_id",
    "parameterReference": "parameter_id",
    "codeReference": "code_id",
}


@dataclass(frozen=True)
class CldfTable:
    """A table's file, and what it calls the columns that CLDF defines, by their usual names."""

    path: Path
    names: dict[str, str]

    def column(self, usual_name: str) -> str:
        return self.names.get(usual_name, usual_name)


def is_cldf(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".json"


def cldf_tables(path: Path) -> tuple[CldfTable, CldfTable]:
    """The values and the languages of a dataset, from its folder or its metadata file.

    Without metadata they are values.csv and languages.csv.
    """
    folder = (
        path.parent if not path.is_dir() else path / "cldf" if (path / "cldf").is_dir() else path
    )
    files = sorted(folder.glob("[!.]*metadata.json")) if path.is_dir() else [path]
    described = [tables for tables in map(_described_tables, files) if "ValueTable" in tables]
    if len({tables["ValueTable"].path for tables in described}) > 1:
        raise error_at(folder, None, "it holds several datasets; name the metadata file of one")
    found = described[0] if described else {}
    return (
        found.get("ValueTable", CldfTable(folder / "values.csv", {})),
        found.get("LanguageTable", CldfTable(folder / "languages.csv", {})),
    )


def _described_tables(path: Path) -> dict[str, CldfTable]:
    """By kind, such as ValueTable. A file that describes no tables is some other metadata."""
    text = read_text(path)
    if '"tables"' not in text:
        return {}
    tables = {}
    try:
        for table in parse_json(path, None, text, "tables")["tables"]:
            columns = table.get("tableSchema", {}).get("columns", [])
            names = {
                _usual_name(column["propertyUrl"]): _header(column)
                for column in columns
                if "propertyUrl" in column
            }
            tables[table.get("dc:conformsTo", "").rpartition("#")[2]] = CldfTable(
                path.parent / table["url"], names
            )
    except (AttributeError, LookupError, TypeError) as error:
        raise error_at(
            path, None, "not CLDF metadata: each table needs a url, and each column a name"
        ) from error
    return tables


def _usual_name(property_url: str) -> str:
    term = property_url.rpartition("#")[2]
    return _USUAL_NAMES.get(term, term.lower())


def _header(column: dict[str, Any]) -> str:
    titles = column.get("titles")
    return column_name(titles if isinstance(titles, str) else column["name"])
