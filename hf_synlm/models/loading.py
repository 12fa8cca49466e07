"""Opening a saved or pretrained model, and refusing one whose scores would mean nothing.

The config of a model that this package trained has the field `synlm`, and no other config does.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from hf_synlm.data.encoding import Encoding, is_own_tokenizer
from hf_synlm.devices import devices_named
from hf_synlm.io.errors import InputError, loading, some
from hf_synlm.io.notes import note
from hf_synlm.io.overwriting import require_model_not_output
from hf_synlm.models.adapters import adapter_at, require_no_virtual_tokens
from hf_synlm.models.configs import require_no_hub_kernels
from hf_synlm.models.hub_names import ModelPlace, locate
from hf_synlm.models.language_model import LanguageModel
from hf_synlm.models.ngram.language_model import ArpaModel, NgramModel
from hf_synlm.models.registry import architecture_of
from hf_synlm.models.user_models import USER_CLASSES

if TYPE_CHECKING:
    from hf_synlm.grammar.pcfg import Grammar

# A model is given as a folder, an ARPA file, a name on the Hub, a pair of a model and its
# tokenizer, or the result of `load_model`.
Model = str | os.PathLike[str] | tuple[Any, Any] | LanguageModel
# Models like BERT are published with the weights of these heads, which scoring does not use.
_SENTENCE_HEADS = re.compile(r"pooler\.|seq_relationship|sop_classifier")
_ARPA_NAME = re.compile(r".*\.(arpa|lm)(\.gz)?", re.IGNORECASE)


class OpenModel(NamedTuple):
    """A Hugging Face model that has been checked against its tokenizer.

    Attributes:
        model: The model, in evaluation mode.
        tokenizer: Its tokenizer.
        encoding: What turns words and trees into its ids, or None if this package did not make the
            tokenizer.
    """

    model: Any
    tokenizer: Any
    encoding: Encoding | None


def load_model(
    model: Model,
    *,
    device: str = "auto",
    dtype: Literal["float32", "bfloat16", "float16"] = "float32",
) -> LanguageModel:
    """Open a model once, in order to score many texts with it.

    Args:
        model: A folder, an ARPA file, a name on the Hub, or a pair of a model and its tokenizer.
            `NAME@REVISION` selects a branch, a tag or a commit, as in
            `EleutherAI/pythia-70m@step1000`.
        device: Where a neural model runs, such as `cpu` or `cuda`. `auto` takes a GPU if there is
            one. A model that is already open stays where it is.
        dtype: The type in which a neural model's weights are loaded.

    Returns:
        A `LanguageModel`, which `surprisal`, `suite` and `parse` accept as their `model`.

    Raises:
        InputError: The model cannot be found, is damaged, or cannot score text.

    Example:
        >>> load_model("distilbert/distilgpt2").score(["The owl sleeps."]).bits
    """
    if isinstance(model, LanguageModel):
        return model
    if isinstance(model, tuple):
        network, tokenizer = model
        name = network.name_or_path or type(network).__name__
        return _language_model(name, checked(name, network, tokenizer, may_be_masked=True))
    name, path = os.fspath(model), Path(model)
    if device != "auto":
        devices_named(device)  # a wrong device is refused even for a model that needs none
    if path.is_file() or (_ARPA_NAME.fullmatch(name) and not path.is_dir()):
        if path.suffix in (".json", ".safetensors", ".bin", ".binary", ".klm", ".pt"):
            raise InputError(f"{name} is not an ARPA file; a saved model is named by its folder")
        return ArpaModel(path)
    # A saved n-gram model scores without torch, so its Hugging Face form is opened only if needed.
    ngram = NgramModel.saved_in(path, open_model=lambda: load_checkpoint(name).model)
    if ngram:  # any other folder or name gives None
        return ngram
    opened = load_checkpoint(name, devices_named(device)[0], dtype, may_be_masked=True)
    return _language_model(name, opened)


def grammar_model(grammar: "str | os.PathLike[str] | Grammar") -> LanguageModel:
    """Return the language model that gives the exact probabilities of a `grammar`.

    The grammar is given by its name, its file, or the result of `load_grammar`.
    """
    from hf_synlm.grammar.loading import load_grammar
    from hf_synlm.models.oracle.language_model import GrammarModel

    if isinstance(grammar, str | os.PathLike):
        return GrammarModel(os.fspath(grammar), load_grammar(os.fspath(grammar)))
    return GrammarModel("the grammar", grammar)


def _language_model(name: str, checkpoint: OpenModel) -> LanguageModel:
    """Wrap an open model in the class that scores text with models of its kind."""
    model, tokenizer, encoding = checkpoint
    opened: LanguageModel
    if encoding:  # the tokenizer is one of ours, and the model's family chooses the class
        opened = architecture_of(model.config.model_type).language_model(name, model, encoding)
    else:
        from hf_synlm.models.pretrained.language_model import PretrainedModel
        from hf_synlm.models.pretrained.masked import MaskedModel

        kind = MaskedModel if _has_masked_head(model) else PretrainedModel
        opened = kind(name, model, tokenizer)
    opened.commit = commit_of(model)
    return opened


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """Hide the bars that transformers draws even when loading or saving takes only a moment."""
    from transformers.utils import logging

    def hidden_bar(factory: Any, arguments: Any, keywords: Any) -> Any:
        return factory(*arguments, **(keywords | {"disable": True}))

    hook = logging.set_tqdm_hook(hidden_bar)
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)


def load_checkpoint(
    name: str,
    device: str = "cpu",
    dtype: str = "float32",
    tokenizer_name: str | None = None,
    *,
    to_train: bool = False,
    may_be_masked: bool = False,
    **hub: Any,
) -> OpenModel:
    """Open a saved or pretrained model. An adapter is merged into its base model.

    Args:
        name: A folder, or a name on the Hub, perhaps with @REVISION.
        device: Where the model goes.
        dtype: The type of its weights.
        tokenizer_name: Another tokenizer than the model's own.
        to_train: Whether it is to be trained, and so may lack some weights.
        may_be_masked: Whether a masked language model is accepted.
        hub: The keywords that say how to download, as for `locate`.

    Returns:
        The model, its tokenizer, and its encoding if this package made the tokenizer.
    """
    require_model_not_output(name)
    place = locate(name, **hub)
    adapter = adapter_at(name, place, **hub)
    model = _model_at(name, adapter.base if adapter else place, dtype, to_train, may_be_masked)
    tokenizer_place = place
    if adapter:
        model = adapter.merged_into(model)
        tokenizer_place = adapter.tokenizer_place
    if tokenizer_name:
        tokenizer_place = locate(tokenizer_name, "tokenizer", **hub)
    tokenizer = _tokenizer_at(tokenizer_name or name, tokenizer_place)
    model.hub_commit = place.commit  # our own attribute, which `commit_of` reads
    return checked(name, model.to(device), tokenizer, may_be_masked=may_be_masked)


def _model_at(name: str, place: ModelPlace, dtype: str, to_train: bool, may_be_masked: bool) -> Any:
    """Load the Hugging Face model at a place, after checking its config, and check its weights."""
    from transformers import (
        AutoConfig,
        AutoModelForCausalLM,
        AutoModelForMaskedLM,
        PreTrainedConfig,
    )

    # The libraries that read these files raise errors of every type when one is damaged.
    with loading(f"the model {name}", Exception):
        fields, _ = PreTrainedConfig.get_config_dict(place.path, **place.keywords)
    if not place.keywords["trust_remote_code"]:
        require_no_hub_kernels(name, fields)
    model_class = _users_class(name, fields)
    with loading(f"the model {name}", Exception):
        config_class = model_class.config_class if model_class else AutoConfig
        config = config_class.from_pretrained(place.path, **place.keywords)
    _require_usable_config(name, config, may_be_masked)
    what = "masked model" if _is_masked(config) else "model"
    if model_class is None:
        model_class = AutoModelForMaskedLM if _is_masked(config) else AutoModelForCausalLM
    with loading(f"the {what} {name}", Exception), _without_load_report(), without_progress_bars():
        model, loading_info = model_class.from_pretrained(
            place.path,
            dtype=dtype,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # `_require_weights` refuses these, more clearly
            **place.keywords,
        )
    _require_weights(name, config, loading_info, to_train)
    return model


def _users_class(name: str, fields: dict[str, Any]) -> Any:
    """Return the class of a checkpoint that a study saved of a user's own model, or else None.

    `fields` is its config.json, which has the class's name under `architectures`. Such a class may
    share its model type with one of transformers', which gives other scores.
    """
    from transformers import CONFIG_MAPPING, MODEL_FOR_CAUSAL_LM_MAPPING

    saved_as = str((fields.get("architectures") or [""])[0])
    has_own_code = "AutoModelForCausalLM" in (fields.get("auto_map") or {})
    if "synlm" not in fields or not saved_as or has_own_code:
        return None
    model_type = str(fields.get("model_type"))
    if model_type in CONFIG_MAPPING:
        stock = MODEL_FOR_CAUSAL_LM_MAPPING.get(CONFIG_MAPPING[model_type], None)
        if stock is not None and stock.__name__ == saved_as:
            return None
    if saved_as not in USER_CLASSES:  # the classes that `register_model` has been given
        raise InputError(
            f"{name} is a {saved_as}, a class that comes from a plugin; if you trust its code, "
            "add --plugins FILE, or in Python call register_model with the class first"
        )
    return USER_CLASSES[saved_as]


def commit_of(model: Any) -> str | None:
    """Return the commit on the Hub that `load_checkpoint` took a `model` from, or None."""
    return getattr(model, "hub_commit", None)


def load_tokenizer(name: str, **hub: Any) -> Any:
    """Open the tokenizer in a folder or on the Hub. `name` and `hub` are as for `locate`."""
    return _tokenizer_at(name, locate(name, "tokenizer", **hub))


def _tokenizer_at(name: str, place: ModelPlace) -> Any:
    from transformers import AutoTokenizer

    with loading(f"the tokenizer {name}", Exception):
        tokenizer = AutoTokenizer.from_pretrained(place.path, **place.keywords)
    # Where the files are missing, transformers makes a tokenizer of the special tokens alone.
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)):
        raise InputError(
            f"cannot load the tokenizer {name}: it has no vocabulary; is tokenizer.json missing?"
        )
    return tokenizer


def checked(name: str, model: Any, tokenizer: Any, *, may_be_masked: bool = False) -> OpenModel:
    """Check that an open model and its tokenizer belong together, and can score text.

    Args:
        name: The model's name, for messages.
        model: The Hugging Face model. It is put in evaluation mode.
        tokenizer: Its tokenizer.
        may_be_masked: Whether a masked language model is accepted.

    Returns:
        The model, its tokenizer, and its encoding if this package made the tokenizer.
    """
    from hf_synlm.models.causality import require_causal

    require_no_virtual_tokens(name, model)
    config = model.eval().config
    _require_usable_config(name, config, may_be_masked)
    architecture = architecture_of(config.model_type)
    encoding = None
    if is_own_tokenizer(tokenizer):
        strategy = architecture.strategy_of(config)  # how trees become parser actions, if they do
        encoding = Encoding.of_tokenizer(tokenizer, strategy)
    tokens = config.get_text_config().vocab_size
    if hasattr(config, "synlm"):
        is_mismatched = encoding is None or len(tokenizer) != tokens
    else:
        # Published models often have more embeddings than their tokenizer has tokens.
        is_mismatched = tokenizer.vocab_size > tokens
    if is_mismatched:
        cause = f"it has {len(tokenizer):,} tokens, and the model {tokens:,}"
        raise InputError(f"the tokenizer is not the one that {name} was trained with: {cause}")
    if may_be_masked and _has_masked_head(model):
        return OpenModel(model, tokenizer, None)
    if _is_masked(config):  # it was opened without the head that predicts masked tokens
        raise InputError(
            f"{name} is a {type(model).__name__}; open a masked model with AutoModelForMaskedLM"
        )
    require_causal(name, model)
    return OpenModel(model, tokenizer, encoding)


def _is_masked(config: Any) -> bool:
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    return config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not _is_decoder(config)


def _is_decoder(config: Any) -> bool:
    """Return whether the config sets a model like BERT to be causal. XLM calls that `causal`."""
    return bool(getattr(config, "is_decoder", False) or getattr(config, "causal", False))


def _has_masked_head(model: Any) -> bool:
    """Return whether the model predicts masked tokens.

    This goes by the names of its classes, so that a model with its own code counts too.
    """
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    names = [kind.__name__ for kind in type(model).__mro__]
    has_head = any(
        name.endswith("ForMaskedLM") or name in MODEL_FOR_MASKED_LM_MAPPING_NAMES.values()
        for name in names
    )
    return has_head and not _is_decoder(model.config)


def _require_usable_config(name: str, config: Any, may_be_masked: bool) -> None:
    from hf_synlm.models.base import CHECKPOINT_FORMAT
    from hf_synlm.models.causality import SEES_AHEAD

    recorded = getattr(config, "synlm", {})
    version = recorded.get("format_version", 0) if isinstance(recorded, dict) else None
    if not isinstance(version, int):
        raise InputError(f"cannot load the model {name}: the field synlm of config.json is damaged")
    if version > CHECKPOINT_FORMAT:
        raise InputError(f"{name} has format {version}; upgrade hf_synlm to read it")
    if getattr(config, "is_encoder_decoder", False):
        raise InputError(
            f"{name} is an encoder-decoder, which scores text only given other text; use a causal "
            "model"
        )
    # XLNet sees later tokens too, but transformers lists it among the causal models.
    if config.model_type == "xlnet" or (_is_masked(config) and not may_be_masked):
        raise InputError(
            f"{name} is a masked language model, so {SEES_AHEAD}; use a causal one, such as gpt2"
        )


def _require_weights(name: str, config: Any, loading_info: dict[str, Any], to_train: bool) -> None:
    """Refuse or report weights that were missing, misshapen or unused when a model was loaded."""
    misshapen = [key for key, *_ in loading_info["mismatched_keys"]]
    absent = sorted([*loading_info["missing_keys"], *misshapen])
    unused = sorted(
        key
        for key in loading_info["unexpected_keys"]
        if not (_is_masked(config) and _SENTENCE_HEADS.search(key))
    )
    if absent:
        examples = some(absent, 3)
        cause = f"{name} lacks weights of the shapes that its config.json asks for ({examples})"
        if not to_train or misshapen:
            raise InputError(
                f"{cause}; they would be random, so the checkpoint is damaged or is not a language "
                "model"
            )
        note(f"{cause}; they start at random")
    if unused:
        cause = f"{name} has weights that its config.json has no place for ({some(unused, 3)})"
        if hasattr(config, "synlm"):
            raise InputError(f"{cause}, so the checkpoint is damaged")
        note(f"{cause}; they were not used")


@contextmanager
def _without_load_report() -> Iterator[None]:
    """Hide transformers' table of faulty weights, since `_require_weights` reports those."""
    from transformers.utils import logging

    before = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(before)
