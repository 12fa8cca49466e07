"""Few-shot scoring with a cached prompt and batches, beside one plain forward pass a sentence."""

import numpy as np
import torch
from common import compare, parser_for, timed

from hf_synlm import load_grammar
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.models.language_model import Method
from hf_synlm.models.loading import load_checkpoint
from hf_synlm.models.pretrained.fewshot import FewShotModel, as_line, prompt_text


@torch.no_grad()
def plain(model, tokenizer, shots, sentences):
    """Return each sentence's nats, from one forward pass over the prompt and that sentence."""
    prompt = prompt_text(shots)
    given = len(tokenizer(prompt).input_ids)
    totals = []
    for sentence in sentences:
        ids = tokenizer(prompt + as_line(sentence), return_tensors="pt").input_ids.to(model.device)
        logits = model(ids, use_cache=False).logits[0, given - 1 : -1]
        nats = torch.nn.functional.cross_entropy(logits, ids[0, given:], reduction="none")
        totals.append(nats.double().sum().item())
    return np.array(totals)


def fewshot_nats(model, tokenizer, shots, sentences):
    """Return each sentence's nats as the package computes them, and the number of all tokens."""
    method = Method(word_ends=False, batch_size=16)
    scores = FewShotModel("", model, tokenizer, [shots]).score(sentences, method)
    return scores.sentence_nats, len(scores.nats) - len(sentences)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--shots", type=int, default=10)
    parser.add_argument("--sentences", type=int, default=100)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    model, tokenizer, _ = load_checkpoint(options.model, options.device)
    corpus = Corpus(Fold(load_grammar()), "LLLLLL", "L")
    shots = corpus.train.first(options.shots).texts()
    sentences = corpus.test.first(options.sentences).texts()
    plain(model, tokenizer, shots, sentences[:1])
    ours, (found, tokens) = timed(fewshot_nats, model, tokenizer, shots, sentences)
    peer, expected = timed(plain, model, tokenizer, shots, sentences)
    compare(f"{len(sentences)} sentences, {options.shots} shots", ours, "plain", peer)
    print(
        f"the prompt has {len(tokenizer(prompt_text(shots)).input_ids)} "
        f"tokens, and a sentence {tokens / len(sentences):.1f}"
    )
    differences = abs(found - expected)
    worst = differences.argmax()
    print(
        f"sentences whose costs differ by over 1e-4 nats: {(differences > 1e-4).sum()}; "
        f"the largest difference is {differences[worst]:.1e}, of {expected[worst]:.0f}"
    )
    # Rounding goes away in float64, and a wrong mask or position would not.
    precise = model.double(), tokenizer, shots
    exact = plain(*precise, [sentences[worst]])[0]
    ours_in_float64, _ = fewshot_nats(*precise, sentences)
    print(
        "against a plain pass in float64, that sentence is off by "
        f"{abs(expected[worst] - exact):.1e} (plain), {abs(found[worst] - exact):.1e} (ours), "
        f"{abs(ours_in_float64[worst] - exact):.1e} (ours in float64)"
    )


if __name__ == "__main__":
    main()
