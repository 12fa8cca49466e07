"""Write hf_synlm/api/studies.pyi from the studies' settings, for type checkers and editors.

python run_scripts/write_stub.py
"""

import inspect
import textwrap
from pathlib import Path
from typing import get_args

from hf_synlm.api import studies
from hf_synlm.api.study_command import OUT, RETURNS, keywords
from hf_synlm.studies.registry import BUILT_IN, settings_class
from hf_synlm.studies.settings import StudySettings

STUB = Path(__file__).parents[1] / "hf_synlm/api/studies.pyi"
HEADER = """\
# Written by `python run_scripts/write_stub.py` from each study's settings.py. Do not edit it.
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, overload

import pandas as pd
"""


def declared(parameter: inspect.Parameter) -> str:
    """Return a `parameter` as it stands in a definition, with its type and default."""
    python_type = parameter.annotation
    if not isinstance(python_type, str):  # it is Annotated["the type as text", its flag]
        reference, *_ = get_args(python_type)
        python_type = reference.__forward_arg__
    default = "" if parameter.default is parameter.empty else f" = {parameter.default}"
    return f"{parameter.name}: {python_type}{default}".replace("'", '"')


def definition(
    name: str, positional: list[str], keyword_only: list[inspect.Parameter], doc: str | None = None
) -> str:
    """Return the stub of one function.

    Args:
        name: The function's name.
        positional: Its positional parameters, as source code.
        keyword_only: Its other parameters.
        doc: Its docstring, if it has one.
    """
    lines = "".join(f"    {text},\n" for text in [*positional, "*", *map(declared, keyword_only)])
    body = " ..."
    if doc:
        body = "\n" + textwrap.indent(f'"""{doc}\n"""', "    ") + "\n"
    return f"def {name}(\n{lines}) -> {RETURNS}:{body}\n"


def stub() -> str:
    """Return the content of studies.pyi."""
    parts = []
    for name in BUILT_IN:
        function = getattr(studies, name)
        first, *others = inspect.signature(function).parameters.values()
        parts.append(definition(name, [declared(first)], others, inspect.getdoc(function)))
    schemas = {f'Literal["{name}"]': settings_class(name) for name in BUILT_IN}
    # If the study's name is not a literal, a checker knows only the settings that all studies have.
    schemas["str"] = StudySettings
    for name_type, schema in schemas.items():
        overload = definition("run_study", [f"study: {name_type}", declared(OUT)], keywords(schema))
        parts.append(f"@overload\n{overload}")
    return f"{HEADER}\n{''.join(parts)}"


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8")
