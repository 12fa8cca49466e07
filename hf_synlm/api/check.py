"""`synlm check`"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result, command

if TYPE_CHECKING:
    import pandas as pd


@command
def check(
    *,
    device: options.Device = "auto",
    models: Annotated[
        str | Sequence[str] | None,
        Option("Comma list.  [default: one of each family and cell]", "NAMES", shell=str),
    ] = None,
) -> "Result[pd.DataFrame]":
    """Run each fast path against the plain one, and say what agrees and how fast it is.

    Returns a data frame with one row for each model, path and precision.

    >>> check(device="cuda")["agrees"].all()
    """
    import pandas as pd

    from hf_synlm.devices import devices_named
    from hf_synlm.reporting.tables import TextTable
    from hf_synlm.studies.settings import listed
    from hf_synlm.training.check import MODELS, check_device, versions

    [where, *_] = devices_named(device.lower())
    findings = list(check_device(where, listed(models or MODELS)))
    frame = pd.DataFrame(findings).assign(agrees=[finding.agrees for finding in findings])
    rows = [
        [
            *(finding.model, finding.path, finding.precision, "yes" if finding.agrees else "NO"),
            *(
                f"{finding.difference:.1e}",
                f"{1000 * finding.seconds:.0f}",
                f"{1000 * finding.plain_seconds:.0f}",
            ),
        ]
        for finding in findings
    ]
    header = ["model", "path", "precision", "agrees", "difference", "ms", "plain ms"]
    caption = (
        f"Two models on a few sentences; differences are relative to float64.\n{versions(where)}"
    )
    return Result(
        lambda: frame,
        lambda style: TextTable(header, rows, caption).text(),
        int(not frame["agrees"].all()),
    )
