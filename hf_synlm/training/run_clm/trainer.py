"""A Trainer that scores every token exactly once, with any batch size or number of processes."""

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

_SCHEDULES_WITHOUT_WARM_UP = ("constant", "reduce_lr_on_plateau")


def _metrics(predictions: Any) -> dict[str, float]:
    """Add up the totals that `ExactTrainer.prediction_step` gives for each example."""
    nats, right, tokens = predictions.predictions.sum(0, dtype=np.float64).tolist()
    return {
        "loss": nats / tokens,
        "perplexity": perplexity(nats, tokens),
        "accuracy": right / tokens,
        "tokens": int(tokens),
    }


class _WarmUpWatch(TrainerCallback):
    """Gives a note if the training ends before its warm-up does."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        warm_up = args.get_warmup_steps(state.max_steps)
        warms_up = args.lr_scheduler_type not in _SCHEDULES_WITHOUT_WARM_UP
        if warms_up and 0 < state.max_steps <= warm_up:
            note(
                f"all {state.max_steps:,} updates are inside the warm-up of {warm_up:,}, so the "
                f"learning rate never reaches {args.learning_rate:g}; train for longer, or lower "
                "--warmup_steps"
            )


class ExactTrainer(Trainer):
    """A Trainer that computes the loss as the studies do, and saves a model with its card.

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
        args.push_to_hub = False  # the callback in upload.py uploads in the Trainer's place
        # `_metrics` needs the totals of all the examples, in one array.
        args.prediction_loss_only = args.batch_eval_metrics = False
        args.eval_do_concat_batches = True
        args.dataloader_pin_memory &= args.device.type != "cpu"  # or torch warns of it in every run
        if args.n_gpu > 1 and architecture_of(model.config.model_type).whole_sentences:
            cure = "start it with `accelerate launch` to use them all"
            note(f"this model runs on one of the {args.n_gpu} GPUs; {cure}")
            # A model that reads each sentence alone returns a mean cost, and DataParallel's
            # replicas would count equally whatever their tokens. The Trainer turns it off this way.
            args._n_gpu = 1
        super().__init__(model, args, data_collator=collate, compute_metrics=_metrics, **arguments)
        self.add_callback(_WarmUpWatch())
        self.descriptions = descriptions or {}
        # The loss is a mean, which the Trainer must divide when it accumulates.
        self.model_accepts_loss_kwargs = False

    def _logits(self, model: Any, inputs: dict[str, Tensor]) -> Tensor:
        """Return [examples, time - 1, vocabulary] logits, for inputs that are padded on the right.

        The last token is only predicted and never read, so a block may fill all the model's
        positions.
        """
        read = inputs["input_ids"][:, :-1]
        # A row's last token predicts nothing, so it is masked like the padding after it.
        has_target = inputs["attention_mask"][:, 1:]
        return model(input_ids=read, attention_mask=has_target, use_cache=False).logits

    def compute_loss(
        self,
        model: Any,
        inputs: dict[str, Tensor],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Tensor:
        """Return a batch's loss, averaged over tokens or sentences as the model's family does.

        Args:
            model: The model, perhaps wrapped for several processes.
            inputs: A batch from `collate`.
            return_outputs: Ignored. The Trainer asks for outputs only in its own `prediction_step`.
            num_items_in_batch: Ignored, since the loss is a mean already.
        """
        architecture = cast(Neural, architecture_of(self.model.config.model_type))
        tokens = (inputs["labels"][:, 1:] != IGNORED).sum()
        nats = architecture.total_nats(model, **inputs)
        return architecture.loss(nats, tokens, len(inputs["labels"]))

    @torch.no_grad()
    @whole_float32()  # so a GPU does not round to TF32
    def prediction_step(
        self,
        model: Any,
        inputs: dict[str, Tensor],
        prediction_loss_only: bool,
        ignore_keys: Any = None,
    ) -> tuple[None, Tensor, Tensor]:
        """Score a batch, and give totals for each example in place of its logits.

        The Trainer would take the mean of the batches' means, which depends on the batch size.

        Args:
            model: The model.
            inputs: A batch from `collate`.
            prediction_loss_only: Ignored.
            ignore_keys: Ignored.

        Returns:
            No loss, and then the totals twice, as the Trainer's predictions and its labels. They
            are [examples, 3]: the nats, the tokens that were guessed right, and all tokens.
        """
        inputs = {name: values.to(self.args.device) for name, values in inputs.items()}
        logits = self._logits(model, inputs).float()
        targets = inputs["labels"][:, 1:]
        nats = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), targets.flatten(), reduction="none"
        )
        # Padding has the target IGNORED, which costs 0 and is never guessed.
        counted = nats.view_as(targets), logits.argmax(-1) == targets, targets != IGNORED
        dtype = widest_float(nats.device)
        totals = torch.stack([values.sum(1, dtype=dtype) for values in counted], 1)
        return None, totals, totals

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model, its tokenizer and its descriptions, all at once or not at all.

        They go to `output_dir`, which is the training's output folder by default.
        `_internal_call` is always passed on as True, which keeps the Trainer from uploading.
        """
        folder = Path(output_dir or self.args.output_dir)
        if not self.args.should_save:  # other processes may have to take part
            super().save_model(str(folder), _internal_call=True)
            return
        with ModelFolder(folder).replacing_model() as draft, without_progress_bars():
            super().save_model(str(draft), _internal_call=True)
            # This is a pickle. The model card and training_record.json list the same settings.
            (draft / TRAINING_ARGS_NAME).unlink(missing_ok=True)
            for name, text in self.descriptions.items():
                write_atomically(draft / name, text())

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        """Save as the Trainer does, but name the file in the message if the writing fails."""
        with naming_the_file(written=Path(output_dir), folder=Path(output_dir)):
            super()._save_optimizer_and_scheduler(output_dir)
