"""The Jinja templates in templates/, from which the report and the cards are written."""

import re
from functools import cache

import jinja2


@cache
def template(name: str) -> jinja2.Template:
    """Return the template with this file `name`.

    An HTML template escapes every value. A Markdown one has the filter `code` for users' text.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hf_synlm.reporting"),
        autoescape=name.endswith(".html"),
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["code"] = markdown_code
    return environment.get_template(name)


def markdown_code(value: object) -> str:
    """Return `value` as a Markdown code span, which keeps any text as text, in a table too."""
    text = " ".join(str(value).split()).replace("|", r"\|")
    if "`" not in text:
        return f"`{text}`"
    longest_run = max(map(len, re.findall("`+", text)))
    fence = "`" * (longest_run + 1)
    return f"{fence} {text} {fence}"
