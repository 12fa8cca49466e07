"""The command that checks a device's fast paths."""

from typing import Annotated

import typer

from hf_synlm.cli.options import emit, option


def check(
    device: Annotated[str, option("Where to run.", "auto|cpu|cuda:N")] = "auto",
    models: Annotated[str | None, option("Comma list.  [default: one of each family and cell]", "NAMES")] = None,
) -> None:
    """Run each fast path against the plain one, and print what agrees and how fast it is."""
    from hf_synlm.kernels.devices import devices_named
    from hf_synlm.report.tables import TextTable
    from hf_synlm.runs.settings import listed
    from hf_synlm.scoring.check import MODELS, check_device, versions

    [where, *_] = devices_named(device.lower())
    findings = list(check_device(where, listed(models or MODELS)))
    rows = [
        [*own[:3], "yes" if own.agrees else "NO", f"{own.difference:.1e}", *(f"{1000 * time:.0f}" for time in own[4:])]
        for own in findings
    ]
    header = ["model", "path", "precision", "agrees", "difference", "ms", "plain ms"]
    caption = f"Two models on a few sentences; differences are relative to float64.\n{versions(where)}"
    emit(TextTable(header, rows, caption).text())
    raise typer.Exit(0 if all(own.agrees for own in findings) else 1)


COMMANDS = (check,)
