"""Making the Hugging Face libraries find our datasets, metric and models by name.

None of these libraries has a hook for this that works without importing it, which takes seconds.
So each is patched just after the user imports it. Only lookups are patched, and for any name,
config or tokenizer but ours they give what they always gave.

Every use of their private API is here, and tests/test_registration.py fails when that API moves.
"""

from collections import UserDict
from collections.abc import Callable
from importlib import import_module
from typing import Any

import wrapt

# The module of each dataset and metric, by the name under which users load it.
DATASETS = {
    f"hf_synlm/{name}": f"hf_synlm.data.hub.{name}"
    for name in ("wordorder", "memory", "impossible")
}
METRICS = {"hf_synlm/typology": "hf_synlm.typology.metric"}
# The module of each `model_type` in config.json. It registers with the Auto classes as it loads.
MODELS = {
    "synlm_ngram": "hf_synlm.models.ngram.modeling",
    "synlm_recurrent": "hf_synlm.models.recurrent.modeling",
    "synlm_rnng": "hf_synlm.models.rnng.modeling",
    "synlm_tg": "hf_synlm.models.tg.modeling",
    "synlm_windowed": "hf_synlm.models.windowed.modeling",
    "synlm_neural_windowed": "hf_synlm.models.windowed.neural",
}


def register_on_import() -> None:
    """Arrange for each library to be patched once it is imported, or now if it already is."""
    wrapt.register_post_import_hook(_patch_datasets, "datasets")
    wrapt.register_post_import_hook(_patch_evaluate, "evaluate")
    wrapt.register_post_import_hook(_patch_configs, "transformers.models.auto.configuration_auto")
    wrapt.register_post_import_hook(_patch_model_classes, "transformers.models.auto.auto_factory")
    wrapt.register_post_import_hook(_patch_pipelines, "transformers.pipelines")


def _lookup_wrapper(names: dict[str, str], answer: Callable[[str, str], Any]) -> Callable[..., Any]:
    """Return a wrapper of a lookup by name, which calls `answer(name, module)` for our names."""

    def wrapper(
        wrapped: Callable[..., Any], instance: None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        name = str(args[0] if args else kwargs.get("path"))  # both libraries call it `path`
        return answer(name, names[name]) if name in names else wrapped(*args, **kwargs)

    return wrapper


def _patch_datasets(datasets: Any) -> None:
    def module(name: str, module_name: str) -> Any:
        # The hash is None, since the builder makes the cache key from its version and the grammar.
        return datasets.load.DatasetModule(module_name, None, {})

    wrapper = _lookup_wrapper(DATASETS, module)
    for place in (datasets.load, datasets.inspect):
        wrapt.wrap_function_wrapper(place, "dataset_module_factory", wrapper)


def _patch_evaluate(evaluate: Any) -> None:
    def module(name: str, module_name: str) -> Any:
        return evaluate.loading.ImportableModule(module_name, name)  # the name serves as its hash

    wrapper = _lookup_wrapper(METRICS, module)
    wrapt.wrap_function_wrapper(evaluate.loading, "evaluation_module_factory", wrapper)


class _LazyConfigs(UserDict[str, Any]):
    """The config class of each model type. Each of ours is None until its module is imported."""

    def __getitem__(self, model_type: str) -> Any:
        if self.data[model_type] is None:
            import_module(MODELS[model_type])  # the module stores its class here as it loads
        return self.data[model_type]


def _patch_configs(configuration_auto: Any) -> None:
    """Add our model types to `_extra_content`, where transformers keeps those not its own."""
    mapping = configuration_auto.CONFIG_MAPPING
    # A class that is already registered replaces its None.
    mapping._extra_content = _LazyConfigs(dict.fromkeys(MODELS) | mapping._extra_content)


def _patch_model_classes(auto_factory: Any) -> None:
    """Let transformers' own models, such as GPT-2, take left padding if hf_synlm trained them."""

    def model_class(
        wrapped: Callable[..., Any], instance: None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        found = wrapped(*args, **kwargs)
        config = args[0] if args else kwargs["config"]
        # The config of a model that hf_synlm trained has the field `synlm`.
        if hasattr(config, "synlm") and found.__module__.startswith("transformers."):
            return import_module("hf_synlm.models.left_padding").PaddingAwareLoader(found)
        return found

    wrapt.wrap_function_wrapper(auto_factory, "_get_model_class", model_class)


def _patch_pipelines(pipelines: Any) -> None:
    """Make the text-generation pipeline keep the space after a prompt, with our tokenizers."""
    import_module("hf_synlm.models.pipeline")  # the module registers its class as it loads
