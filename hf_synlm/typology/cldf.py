"""Find the tables of a CLDF dataset, and their columns, through its metadata file.

CLDF (Cross-Linguistic Data Formats) is the format in which WALS and Grambank are published.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_synlm.io.documents import parse_json
from hf_synlm.io.errors import error_at
from hf_synlm.io.files import read_text
from hf_synlm.io.tables import column_name

# The CLDF properties whose columns are usually named otherwise than the property itself.
_USUAL_NAMES = {
    "languageReference": "language_id",
    "parameterReference": "parameter_id",
    "codeReference": "code_id",
}


@dataclass(frozen=True)
class CldfTable:
    """One table of a CLDF dataset.

    Attributes:
        path: Its file.
        headers: From the usual name of a CLDF column, such as `language_id`, to its header here.
    """

    path: Path
    headers: dict[str, str]

    def column(self, usual_name: str) -> str:
        """Return what this table calls the column that is usually called `usual_name`."""
        return self.headers.get(usual_name, usual_name)


def is_cldf(path: Path) -> bool:
    """Return whether `path` is to be read as a CLDF dataset: a folder, or a JSON metadata file."""
    return path.is_dir() or path.suffix.lower() == ".json"


def cldf_tables(path: Path) -> tuple[CldfTable, CldfTable]:
    """Find a dataset's table of values and its table of languages.

    Args:
        path: The dataset's metadata file, its folder, or a folder that has it in `cldf/`.

    Returns:
        The two tables. In a folder without metadata, they are values.csv and languages.csv.
    """
    if path.is_dir():
        folder = path / "cldf" if (path / "cldf").is_dir() else path
        files = sorted(folder.glob("[!.]*metadata.json"))  # but no hidden files
    else:
        folder = path.parent
        files = [path]
    described = [tables for tables in map(_described_tables, files) if "ValueTable" in tables]
    if not described and not path.is_dir():
        cause = (
            "it describes no CLDF table of values; name a dataset's metadata file or its folder, "
            "or give a CSV table"
        )
        raise error_at(path, None, cause)
    if len({tables["ValueTable"].path for tables in described}) > 1:
        raise error_at(folder, None, "it holds several datasets; name the metadata file of one")
    found = described[0] if described else {}
    return (
        found.get("ValueTable", CldfTable(folder / "values.csv", {})),
        found.get("LanguageTable", CldfTable(folder / "languages.csv", {})),
    )


def _described_tables(path: Path) -> dict[str, CldfTable]:
    """Return the tables that a metadata file describes, by their kind, such as ValueTable.

    A file that describes no tables holds some other metadata, and is not an error.
    """
    text = read_text(path)
    if '"tables"' not in text:
        return {}
    tables = {}
    try:
        for table in parse_json(path, line=None, text=text, required="tables")["tables"]:
            columns = table.get("tableSchema", {}).get("columns", [])
            names = {
                _usual_name(column["propertyUrl"]): _header(column)
                for column in columns
                if "propertyUrl" in column
            }
            _, _, kind = table.get("dc:conformsTo", "").rpartition("#")
            tables[kind] = CldfTable(path.parent / table["url"], names)
    except (AttributeError, LookupError, TypeError) as error:
        cause = "not CLDF metadata: each table needs a url, and each column a name"
        raise error_at(path, None, cause) from error
    return tables


def _usual_name(property_url: str) -> str:
    """Return the usual name of a property's column, such as `value` for `terms.rdf#value`."""
    term = property_url.rpartition("#")[2]
    return _USUAL_NAMES.get(term, term.lower())


def _header(column: dict[str, Any]) -> str:
    """Return a column's header, normalised as the headers of a file are.

    It is the column's `titles` if that is a single string, and otherwise its `name`.
    """
    titles = column.get("titles")
    return column_name(titles if isinstance(titles, str) else column["name"])
