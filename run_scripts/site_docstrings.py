"""Prepare the public docstrings for the Python reference of the manual's web site.

mkdocstrings reads the source code with Griffe, and does not run it. This extension of Griffe adds
what only the running code knows, and marks the examples as code.
"""

import inspect
import re
from typing import Any

import griffe

import hf_synlm
from hf_synlm.studies.registry import BUILT_IN

EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


class PublicDocstrings(griffe.Extension):
    """An extension that completes the docstrings of the names in `hf_synlm.__all__`."""

    def on_package(self, *, pkg: griffe.Module, **unused: Any) -> None:
        """Change the package as Griffe has loaded it."""
        if pkg.name != "hf_synlm":
            return
        pkg.exports = list(hf_synlm.__all__)
        for name in hf_synlm.__all__:
            member = pkg[name].final_target
            if name in BUILT_IN:
                # A study's function is made from its settings, and its stub has no docstring.
                text = inspect.getdoc(getattr(hf_synlm, name))
                member.docstring = griffe.Docstring(text, parent=member, parser="google")
            for part in [member, *member.members.values()]:
                if not part.is_alias and part.docstring:
                    part.docstring.value = EXAMPLE.sub(
                        r"```pycon\n\g<0>\n```", part.docstring.value
                    )
