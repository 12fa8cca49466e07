"""The architectures that `register_model` makes of a user's function or class."""

from collections.abc import Callable, Sequence
from typing import Any

from hf_synlm.data.encoding import Encoding
from hf_synlm.io.errors import InputError
from hf_synlm.models.architecture import Architecture, Fields, Neural
from hf_synlm.trees.forest import Forest

# A user's function takes the training sentences and returns a scoring function. That takes a
# sentence, and returns either its bits, or the bits of each word and of the end.
Fit = Callable[[list[list[str]]], Callable[[list[str]], float | Sequence[float]]]
# The classes that `register_model` has been given, by the name that their checkpoints record.
USER_CLASSES: dict[str, Any] = {}


class Function(Architecture):
    """The architecture of a user's function `fit`, which studies know by `name`."""

    learner = "hf_synlm.models.functions:FunctionLearner"  # it is imported only when it is used
    actions = (None,)  # it reads plain words, and no parser actions

    def __init__(self, name: str, fit: Fit) -> None:
        self.presets = {name: {}}  # it has one name, which stands for no config fields
        self.fit = fit


class UserClass(Neural):
    """The architecture of a user's `PreTrainedModel`, which the Auto classes need not know.

    Args:
        name: The name by which studies know it.
        model_class: The class, which must have a `config_class`.
        fields: The config fields that the name stands for.
    """

    def __init__(self, name: str, model_class: Any, fields: Fields) -> None:
        self.presets = {name: fields}
        self.model_class = model_class
        USER_CLASSES[model_class.__name__] = model_class
        self.model_type = model_class.config_class.model_type or name  # a config need not set one

    def config(self, fields: Fields, **from_data: Any) -> Any:
        """Make the class's own config. What comes `from_data`, such as `vocab_size`, wins."""
        config_class = self.model_class.config_class
        # The fields of any named model include `model_type`, which here the class itself decides.
        given = {name: value for name, value in fields.items() if name != "model_type"}
        unknown = [name for name in given if not hasattr(config_class(), name)]
        if unknown:
            raise InputError(f"{config_class.__name__} has no field {unknown[0]!r}")
        return config_class(**(given | from_data))

    def build(self, fields: Fields, encoding: Encoding, train: Forest) -> Any:
        """Make an untrained model of the class, with the vocabulary of this `encoding`."""
        return self.model_class(self.config(fields, **self.data_fields(encoding, train)))
