"""These run in fresh interpreters, and fail when a private API of registration.py has moved."""

import subprocess
import sys

import pytest

LIBRARIES = "import datasets, evaluate; from transformers import AutoConfig, AutoModelForCausalLM"
USE = """
ours = datasets.load_dataset("hf_synlm/memory", "111", sentences=10, cache_dir="cache")
assert len(ours["train"]) == 10
assert datasets.get_dataset_config_names("hf_synlm/memory")[-1] == "111"
assert evaluate.load("hf_synlm/typology").name == "typology"
for model_type in hf_synlm.registration.MODELS:
    config = AutoConfig.for_model(model_type)
    assert AutoModelForCausalLM.from_config(config).config.model_type == model_type
open("other.csv", "w").write("a\\n1\\n")
other = datasets.load_dataset("csv", data_files="other.csv", cache_dir="cache")
assert other["train"][0] == {"a": 1}
assert all(getattr(hf_synlm, name) for name in hf_synlm.__all__)
"""


def run(script, folder):
    script = "import gc; gc.disable()\n" + script  # collections would only slow the imports
    finished = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.parametrize(
    "imports", [f"import hf_synlm; {LIBRARIES}", f"{LIBRARIES}; import hf_synlm"]
)
def test_names_resolve_in_either_order_of_import(imports, tmp_path):
    run(imports + "; datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False" + USE, tmp_path)


def test_import_and_help_load_no_heavy_library(tmp_path):
    heavy = {"torch", "numpy", "datasets", "transformers"}
    script = f"import sys, hf_synlm.cli.main; print({heavy} & set(sys.modules))"
    assert run(script, tmp_path) == "set()\n"


def test_count_studies_never_import_torch(tmp_path):
    script = """
import sys
from hf_synlm.cli.main import app
for command in (
    "wordorder --out a --models 3gram,oracle --sentences 20 --orders LLLLLL --jobs 1",
    "memory --out b --height 3 --grammars 000 --windows 2 --sentences 20 --jobs 1",
):
    app(command.split(), standalone_mode=False)
print("torch" in sys.modules)
"""
    assert run(script, tmp_path).endswith("False\n")
