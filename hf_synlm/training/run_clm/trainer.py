"""A Trainer that scores every token exactly once, whatever the batch size or the number of processes."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from transformers import Trainer, TrainerCallback
from transformers.trainer import TRAINING_ARGS_NAME

from hf_synlm.arrays import perplexity
from hf_synlm.data.subwords import IGNORED
from hf_synlm.devices import whole_float32
from hf_synlm.io.files import write_atomically
from hf_synlm.io.notes import note
from hf_synlm.models.architecture import Neural
from hf_synlm.models.forward import widest_float
from hf_synlm.models.loading import without_progress_bars
from hf_synlm.models.registry import architecture_of
from hf_synlm.training.run_clm.examples import collate
from hf_synlm.training.run_clm.output import ModelFolder, naming_the_file


def _metrics(predictions: Any) -> dict[str, float]:
    nats, right, tokens = predictions.predictions.sum(0, dtype=np.float64).tolist()
    return {
        "loss": nats / tokens,
        "perplexity": perplexity(nats, tokens),
        "accuracy": right / tokens,
        "tokens": int(tokens),
    }


class _WarmUpWatch(TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        warm_up = args.get_warmup_steps(state.max_steps)
        if 0 < state.max_steps <= warm_up and args.lr_scheduler_type not in (
            "constant",
            "reduce_lr_on_plateau",
        ):
            note(
                f"all {state.max_steps:,} updates are inside the warm-up of {warm_up:,}, so the learning rate never "
                f"reaches {args.learning_rate:g}; train for longer, or lower --warmup_steps"
            )


class ExactTrainer(Trainer):
    """A Trainer with the studies' loss.

    Args:
        model: The model to train.
        args: The Trainer's arguments.
        descriptions: The files to save with each model, such as its card. By each file's name, a
            function gives its current text.
        arguments: The other arguments of a `Trainer`.
    """

    def __init__(
        self,
        model: Any,
        args: Any,
        *,
        descriptions: Mapping[str, Callable[[], str]] | None = None,
        **arguments: Any,
    ) -> None:
        args.prediction_loss_only = args.batch_eval_metrics = args.push_to_hub = False
        args.eval_do_concat_batches = True
        args.dataloader_pin_memory &= args.device.type != "cpu"  # or torch warns of it in every run
        if args.n_gpu > 1 and architecture_of(model.config.model_type).whole_sentences:
            # DataParallel would average its replicas' mean costs. This is how the Trainer itself turns it off.
            note(
                f"this model runs on one of the {args.n_gpu} GPUs; start it with `accelerate launch` to use them all"
            )
            args._n_gpu = 1
        super().__init__(model, args, data_collator=collate, compute_metrics=_metrics, **arguments)
        self.add_callback(_WarmUpWatch())
        self.descriptions = descriptions or {}
        # The loss is a mean, which the Trainer must divide when it accumulates.
        self.model_accepts_loss_kwargs = False

    def _logits(self, model: Any, inputs: dict[str, Tensor]) -> Tensor:
        """The logits of all but the last position, so that a block may fill the model's. Padding is on the right."""
        return model(
            input_ids=inputs["input_ids"][:, :-1],
            attention_mask=inputs["attention_mask"][:, 1:],
            use_cache=False,
        ).logits

    def compute_loss(
        self,
        model: Any,
        inputs: dict[str, Tensor],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Tensor:
        architecture = cast(Neural, architecture_of(self.model.config.model_type))
        tokens = (inputs["labels"][:, 1:] != IGNORED).sum()
        return architecture.loss(
            architecture.total_nats(model, **inputs), tokens, len(inputs["labels"])
        )

    @torch.no_grad()
    @whole_float32()
    def prediction_step(
        self,
        model: Any,
        inputs: dict[str, Tensor],
        prediction_loss_only: bool,
        ignore_keys: Any = None,
    ) -> tuple[None, Tensor, Tensor]:
        """Each example's nats, right guesses and tokens. The Trainer's mean of batch means depends on the batches."""
        inputs = {name: values.to(self.args.device) for name, values in inputs.items()}
        logits, targets = self._logits(model, inputs).float(), inputs["labels"][:, 1:]
        nats = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), targets.flatten(), reduction="none"
        )
        counted = nats.view_as(targets), logits.argmax(-1) == targets, targets != IGNORED
        totals = torch.stack(
            [values.sum(1, dtype=widest_float(values.device)) for values in counted], 1
        )
        return None, totals, totals

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        folder = Path(output_dir or self.args.output_dir)
        if not self.args.should_save:  # other processes may have to take part
            super().save_model(str(folder), _internal_call=True)
            return
        with ModelFolder(folder).replacing_model() as draft, without_progress_bars():
            super().save_model(str(draft), _internal_call=True)
            # This is a pickle. The card and the record have the recipe.
            (draft / TRAINING_ARGS_NAME).unlink(missing_ok=True)
            for name, text in self.descriptions.items():
                write_atomically(draft / name, text())

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        with naming_the_file(Path(output_dir), Path(output_dir)):
            super()._save_optimizer_and_scheduler(output_dir)
