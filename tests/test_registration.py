"""These run in fresh interpreters, and fail when a private API of registration.py has moved."""

import subprocess
import sys

LIBRARIES = "import datasets, evaluate; from transformers import AutoConfig, AutoModelForCausalLM"
USE = """
datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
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


# What the libraries themselves import takes most of the time, and no hook of ours is on it.
EACH_IN_A_FORK = """
import multiprocessing, os, sys
import pandas, scipy.stats, torch._dynamo, torch.distributed.tensor
assert not {"datasets", "evaluate", "hf_synlm", "transformers"} & set(sys.modules)
for name, program in programs.items():
    os.mkdir(name)
    program = f"import os; os.chdir({name!r}); {program}"
    child = multiprocessing.get_context("fork").Process(target=exec, args=(program, {}))
    child.start()
    child.join()
    assert child.exitcode == 0, name
"""


def run(script, folder):
    # Collections would only slow the imports and the exit.
    script = f"import gc; gc.disable()\n{script}\ngc.freeze()"
    finished = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_names_resolve_in_either_order_of_import(tmp_path):
    programs = {
        "ours first": f"import hf_synlm; {LIBRARIES}{USE}",
        "theirs first": f"{LIBRARIES}; import hf_synlm{USE}",
    }
    run(f"programs = {programs!r}{EACH_IN_A_FORK}", tmp_path)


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
