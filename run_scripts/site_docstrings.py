"""Prepare the public docstrings for the Python reference of the manual's web site.

mkdocstrings reads the source code with Griffe, and does not run it. This extension of Griffe adds
what only the running code knows, and marks the examples as code.
"""

import inspect
import re
from typing import Any

import griffe

import hf_synlm

# An example is a paragraph that starts with Python's prompt, perhaps indented under "Example:".
EXAMPLE = re.compile(r"^( *)>>> .*(?:\n.+)*", re.MULTILINE)
FENCED_EXAMPLE = r"\1```pycon\n\g<0>\n\1```"


class PublicDocstrings(griffe.Extension):
    """An extension that completes the docstrings of the names in `hf_synlm.__all__`."""

    def on_package(self, *, pkg: griffe.Module, **unused: Any) -> None:
        """Change the package as Griffe has loaded it. Its functions come before its classes."""
        if pkg.name != "hf_synlm":
            return
        pkg.exports = sorted(hf_synlm.__all__, key=lambda name: (name[0].isupper(), name))
        for name in hf_synlm.__all__:
            member = pkg[name].final_target
            if member.docstring is None:  # mkdocstrings would leave this name out
                text = _missing_docstring(name)
                member.docstring = griffe.Docstring(text, parent=member, parser="google")
            if member.is_function and str(member.returns).startswith("Result["):
                member.returns = member.returns.slice  # `@command` returns the result's value
            for part in [member, *member.members.values()]:
                if not part.is_alias and part.docstring:
                    part.docstring.value = EXAMPLE.sub(FENCED_EXAMPLE, part.docstring.value)


def _missing_docstring(name: str) -> str:
    """Return the docstring of a public name that has none in the source code."""
    if name.endswith("Config"):
        return f"The config of `{name.removesuffix('Config')}ForCausalLM`."
    # A study's function is made from its settings, and its stub has only the signature.
    return inspect.getdoc(getattr(hf_synlm, name))
