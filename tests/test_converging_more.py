import json

import pytest
from test_converging import recipe_of
from transformers import AutoConfig, AutoModelForCausalLM

from hf_synlm import train
from hf_synlm.training.muon import Muon
from hf_synlm.training.run_clm import main


@pytest.mark.parametrize("model_type", ["xglm", "gpt_neox"])
def test_a_layer_as_wide_as_the_vocabulary_is_not_taken_for_the_head(model_type):
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 12}
    widths = {"ffn_dim": 12, "intermediate_size": 12}
    config = AutoConfig.for_model(model_type, tie_word_embeddings=False, **sizes, **widths)
    model = AutoModelForCausalLM.from_config(config)
    _, tables, _ = Muon(model, dict(model.named_parameters()), recipe_of()).param_groups
    expected = model.get_input_embeddings(), model.get_output_embeddings()
    assert [id(weight) for weight in tables["params"]] == [id(part.weight) for part in expected]


def test_the_first_samples_of_a_text_get_the_recipe_of_a_text_that_holds_only_them(
    write, monkeypatch
):
    """Each line has four tokens, counting its end, and so fills one block."""
    lines = [f"a b word{number}" for number in range(20)]
    recipes, plan = [], main.plan_to_converge
    monkeypatch.setattr(
        main, "plan_to_converge", lambda *given: recipes.append(plan(*given)) or recipes[-1]
    )

    def planned(name, lines, **flags):
        text = write(f"{name}.txt", "\n".join(lines))
        folder = text.parent / name
        train(
            train_file=text, validation_file=write("dev.txt", "b a"), tokenizer_type="word",
            model_type="srn", config_overrides="hidden_size=8,embedding_size=8", block_size=4,
            max_steps=1, do_train=True, use_cpu=True, disable_tqdm=True, output_dir=folder, **flags,
        )  # fmt: skip
        return json.loads((folder / "config.json").read_text())["dropout"], recipes[-1]

    first = lines[:6]
    assert planned("part", first + lines * 20, max_train_samples=6) == planned("short", first)
