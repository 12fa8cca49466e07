"""The command that trains one model."""

import typer


def train(context: typer.Context) -> None:
    """Train and evaluate one model, with the flags of run_clm.py."""
    from hf_synlm.training.clm.main import main

    main(context.args)


# The Trainer's own parser reads the flags, --help among them.
SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
COMMANDS = (train,)
