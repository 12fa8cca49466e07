"""The Trainer of `synlm train` under the default recipe, which `models.converging` plans.

As in a study, the optimiser is Muon, and a `Supervisor` checks the validation loss now and then.
It averages the weights, adjusts the weight decay, and may stop the training early.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from transformers import TrainerCallback

from hf_synlm.arrays import Sequences
from hf_synlm.data.subwords import IGNORED
from hf_synlm.io.notes import note
from hf_synlm.models.architecture import Neural
from hf_synlm.models.converging import ConvergingRecipe
from hf_synlm.models.registry import architecture_of
from hf_synlm.training.muon import Muon
from hf_synlm.training.run_clm.examples import Example, collate
from hf_synlm.training.run_clm.recipes import has_converging_schedule
from hf_synlm.training.run_clm.trainer import ExactTrainer
from hf_synlm.training.supervisor import Losses, Supervisor, check_steps, checked_rows

_STATE_KEY = "supervisor"


class ConvergingTrainer(ExactTrainer):
    """A Trainer that follows a `ConvergingRecipe`.

    Args:
        model: The model to train.
        args: The Trainer's arguments, which already hold the recipe's length and batch size.
        recipe: The recipe.
        validation: The examples whose loss guides the training. There may be none.
        arguments: The other arguments of an `ExactTrainer`.
    """

    def __init__(
        self,
        model: Any,
        args: Any,
        *,
        recipe: ConvergingRecipe,
        validation: Sequence[Example],
        **arguments: Any,
    ) -> None:
        super().__init__(model, args, **arguments)
        self.recipe = recipe
        self.optimizer = Muon(self.model, dict(self.model.named_parameters()), recipe)
        # Muon leaves some weights, such as the embeddings, to Adam, whose flags therefore apply.
        for group in self.optimizer.param_groups:
            group.update(betas=(args.adam_beta1, args.adam_beta2), eps=args.adam_epsilon)
        self.supervisor = Supervisor(self.optimizer, recipe)
        # A checkpoint keeps the supervisor's state with the optimiser's, so that resuming has both.
        self.optimizer.register_state_dict_post_hook(self._add_supervisor)
        self.optimizer.register_load_state_dict_pre_hook(self._take_supervisor)

        # The length of the training sets how many tokens each check may read.
        trained_tokens = recipe.epochs * sum(len(row["input_ids"]) for row in self.train_dataset)
        self._training_sample = _sample(self.train_dataset, trained_tokens)
        self.validation_sample = _sample(validation, trained_tokens) if validation else []
        self.add_callback(_Supervision(self))

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        """Give the learning rate the recipe's schedule, unless the user has chosen another.

        Args:
            num_training_steps: The number of updates in the whole training.
            optimizer: The optimiser to schedule, which is the Trainer's own by default.
        """
        needs_scheduler = self.lr_scheduler is None  # type: ignore[has-type]
        if needs_scheduler and has_converging_schedule(self.args):
            warm_up = self.args.get_warmup_steps(num_training_steps)
            recipe = self.recipe.model_copy(update={"warmup_steps": warm_up})
            self.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(
                optimizer or self.optimizer,
                lambda step: recipe.rate_factor(step, num_training_steps),
            )
        return super().create_scheduler(num_training_steps, optimizer)

    def compute_loss(
        self,
        model: Any,
        inputs: dict[str, Tensor],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Tensor:
        """Return the batch's mean cost per token in nats.

        A model with fixed position embeddings reads each example from a random starting position,
        up to the recipe's `position_shift`.
        """
        architecture = cast(Neural, architecture_of(self.model.config.model_type))
        nats = architecture.shifted_nats(model, self.recipe.position_shift, **inputs)
        targets = inputs["labels"][:, 1:]  # nothing predicts the first token
        return nats / (targets != IGNORED).sum()

    def checked_losses(self) -> Losses:
        """Measure the model's loss on the samples of the training and the validation set."""
        self.model.eval()
        samples = self._training_sample, self.validation_sample
        losses = torch.stack([self._loss_of(sample) for sample in samples])
        self.model.train()
        # All processes must make the same decisions, so they must not differ even by rounding.
        agreed = self.accelerator.reduce(losses, "mean").cpu().double().numpy()
        # The supervisor wants an array with an entry for each model, and there is one model here.
        return Losses(training=agreed[:1], validation=agreed[1:])

    def _loss_of(self, sample: list[Example]) -> Tensor:
        """Return the mean cost per token of a `sample`, in nats."""
        size = self.args.per_device_train_batch_size
        totals = []
        for start in range(0, len(sample), size):
            batch = collate(sample[start : start + size])
            # [examples, 3] Each example's nats, rightly guessed tokens, and tokens.
            _, of_examples, _ = self.prediction_step(self.model, batch, prediction_loss_only=True)
            totals.append(of_examples)
        nats, _, tokens = torch.cat(totals).sum(0)
        return nats / tokens

    def _add_supervisor(self, optimiser: Any, state: dict[str, Any]) -> None:
        state[_STATE_KEY] = self.supervisor.state_dict()

    def _take_supervisor(self, optimiser: Any, state: dict[str, Any]) -> None:
        self.supervisor.load_state_dict(state[_STATE_KEY])


class _Supervision(TrainerCallback):
    """Lets the supervisor see each update, and stops the training when it says so."""

    def __init__(self, trainer: ConvergingTrainer) -> None:
        self._trainer = trainer
        self._supervisor = trainer.supervisor

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        self._supervisor.record_update(state.global_step)
        if self._trainer.validation_sample and state.global_step in check_steps(state.max_steps):
            with self._supervisor.averaged():  # the model holds the averaged weights meanwhile
                losses = self._trainer.checked_losses()
            self._supervisor.review(losses)
        if self._supervisor.has_stopped.all():  # the array has a single entry, for the one model
            control.should_training_stop = True

    def on_train_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if self._supervisor.has_diverged.any():
            note("the training diverged; a lower --learning_rate may prevent that")
        # With this flag the user has asked the Trainer to choose the weights.
        if not args.load_best_model_at_end:
            self._supervisor.finish()  # this puts the best averaged weights in the model


def _sample(examples: Sequence[Example], trained_tokens: float) -> list[Example]:
    """Choose the examples that each check reads, and sort them by length to save padding."""
    rows = checked_rows(Sequences.of(example["input_ids"] for example in examples), trained_tokens)
    lengths = [len(examples[row]["input_ids"]) for row in rows]
    return [examples[row] for row in rows[np.argsort(lengths, kind="stable")]]
