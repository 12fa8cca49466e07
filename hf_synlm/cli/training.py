"""The command that trains one model."""

import typer


def train(context: typer.Context) -> None:
    """Train and evaluate one model, with the flags of run_clm.py."""
    if {"-h", "--help"} & set(context.args):
        from hf_synlm.training.clm.flags import short_help

        print(short_help("synlm train"))
        return
    from hf_synlm.training.clm import main

    main.train(context.args, "synlm train")


# The Trainer's own parser reads the flags.
SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
COMMANDS = (train,)
