"""The command `synlm check`, which tests the fast code on the user's own device.

The plain code is a model's own forward pass. The fast code runs several models at once, as a group,
through this package's kernels.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result, command

if TYPE_CHECKING:
    import pandas as pd

    from hf_synlm.training.check import Finding


@command
def check(
    *,
    device: options.Device = "auto",
    models: Annotated[
        str | Sequence[str] | None,
        Option(
            "The models to check, with commas between them.  "
            "[default: one of each family and recurrent cell]",
            "NAMES",
            shell=str,
        ),
    ] = None,
) -> "Result[pd.DataFrame]":
    """Check that the fast code gives the same numbers as the plain code, and time both.

    >>> check(device="cuda")["agrees"].all()

    Args:
        device: Where to run the check: `auto`, `cpu` or `cuda:N`.
        models: The names of the models to check. By default there is one of each family and of
            each recurrent cell.

    Returns:
        A data frame with one row for each model, `path` and precision. A path is a part of the
        fast code: the loss, the gradients or the search. `agrees` says whether the relative
        `difference` is small enough for that precision. `seconds` and `plain_seconds` are the
        times of the fast and the plain code.
    """
    import pandas as pd

    from hf_synlm.devices import devices_named
    from hf_synlm.reporting.tables import TextTable
    from hf_synlm.studies.settings import listed
    from hf_synlm.training.check import MODELS, check_device, versions

    where = devices_named(device.lower())[0]  # of several GPUs, only the first is checked
    names = listed(models or ()) or MODELS
    for name in names:
        _require_fast_code(name, MODELS)
    findings = list(check_device(where, names))
    frame = pd.DataFrame(findings).assign(agrees=[finding.agrees for finding in findings])
    header = ["model", "path", "precision", "agrees", "difference", "ms", "plain ms"]
    caption = (
        "Each row runs two copies of its model, as one group, on a few sentences. The difference "
        "is relative to the plain code in float64."
    )
    table = TextTable(header, list(map(_row, findings)), f"{caption}\n{versions(where)}")
    exit_status = 0 if frame["agrees"].all() else 1
    return Result(value=lambda: frame, text=lambda _format: table.text(), exit_status=exit_status)


def _require_fast_code(name: str, choices: Sequence[str]) -> None:
    """Refuse a model with nothing to check, which would otherwise seem to have passed."""
    from hf_synlm.io.errors import InputError
    from hf_synlm.models.architecture import Neural
    from hf_synlm.models.registry import Registry

    design = Registry().design(name)
    family = design.architecture
    if not isinstance(family, Neural) or not family.can_group(family.config(design.fields)):
        cure = f"give --models a neural model such as {', '.join(choices)}"
        raise InputError(f"{name} has no fast code to check; {cure}")


def _row(finding: "Finding") -> list[str]:
    return [
        finding.model,
        finding.path,
        finding.precision,
        "yes" if finding.agrees else "NO",
        f"{finding.difference:.1e}",
        f"{1000 * finding.seconds:.0f}",
        f"{1000 * finding.plain_seconds:.0f}",
    ]
