"""Making the Hugging Face libraries find our datasets, metric and models by name.

None of them has a hook for it that works without importing it, which takes seconds. So each is patched just after
the user imports it. Every use of their private API is here; tests/test_registration.py fails when it moves.
"""

from collections import UserDict
from collections.abc import Callable
from importlib import import_module
from typing import Any

import wrapt

DATASETS = {f"hf_synlm/{name}": f"hf_synlm.data.hub.{name}" for name in ("wordorder", "memory", "impossible")}
METRICS = {"hf_synlm/typology": "hf_synlm.typology.metric"}
# Each module registers its classes with the Auto classes as it loads.
MODELS = {
    "synlm_ngram": "hf_synlm.models.ngram.modeling",
    "synlm_recurrent": "hf_synlm.models.recurrent.modeling",
    "synlm_rnng": "hf_synlm.models.rnng.modeling",
    "synlm_tg": "hf_synlm.models.tg.modeling",
    "synlm_windowed": "hf_synlm.models.windowed.modeling",
    "synlm_neural_windowed": "hf_synlm.models.windowed.neural",
}


def register_on_import() -> None:
    wrapt.register_post_import_hook(_patch_datasets, "datasets")
    wrapt.register_post_import_hook(_patch_evaluate, "evaluate")
    wrapt.register_post_import_hook(_patch_transformers, "transformers.models.auto.configuration_auto")
    wrapt.register_post_import_hook("hf_synlm.models.stock:patch_models", "transformers.modeling_utils")
    wrapt.register_post_import_hook("hf_synlm.models.stock:patch_pipeline", "transformers.pipelines.text_generation")


def _answering(names: dict[str, str], answer: Callable[[str, str], Any]) -> Callable[..., Any]:
    def wrapper(wrapped: Callable[..., Any], instance: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = str(args[0] if args else kwargs.get("path"))
        return answer(name, names[name]) if name in names else wrapped(*args, **kwargs)

    return wrapper


def _patch_datasets(datasets: Any) -> None:
    def module(name: str, home: str) -> Any:
        # The cache key is the builder's own, which covers the generator's version and the grammar's content.
        return datasets.load.DatasetModule(home, None, {})

    for place in (datasets.load, datasets.inspect):
        wrapt.wrap_function_wrapper(place, "dataset_module_factory", _answering(DATASETS, module))


def _patch_evaluate(evaluate: Any) -> None:
    def module(name: str, home: str) -> Any:
        return evaluate.loading.ImportableModule(home, name)

    wrapt.wrap_function_wrapper(evaluate.loading, "evaluation_module_factory", _answering(METRICS, module))


class _LazyConfigs(UserDict[str, Any]):
    """Model types whose classes load when first asked for."""

    def __getitem__(self, model_type: str) -> Any:
        if self.data[model_type] is None:
            import_module(MODELS[model_type])
        return self.data[model_type]


def _patch_transformers(configuration_auto: Any) -> None:
    mapping = configuration_auto.CONFIG_MAPPING
    mapping._extra_content = _LazyConfigs(dict.fromkeys(MODELS) | mapping._extra_content)
