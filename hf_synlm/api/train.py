"""`synlm train`, whose flags are mostly those of transformers' Trainer, and are read by its parser."""

from typing import Any

from hf_synlm.api.options import File


def train(config: File | None = None, **flags: Any) -> dict[str, float]:
    """Train and evaluate one model, with the flags of run_clm.py.

    `config` is a JSON or YAML file of flags, and keywords win over it. `dataset_options` and `config_overrides` may be
    dictionaries. Returns the measurements that are also written to all_results.json.

    >>> train(model_type="lstm", train_file="text.txt", do_train=True, do_eval=True, output_dir="lstm")["perplexity"]
    """
    from hf_synlm.training.run_clm import main
    from hf_synlm.training.run_clm.spelling import flags_in, flags_of

    return main.train([*(flags_in(str(config)) if config else ()), *flags_of(flags)], "synlm train")
