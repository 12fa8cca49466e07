"""How well and how fast the neural models learn by the default recipe, on one core.

losses     Each model's test bits per word and CPU seconds, beside the n-grams and the true grammar.
           The time of the paper's recipe is estimated from a few of its updates.
stock      The time to reach a loss, beside the stock Trainer with a GPT-2 of the same size.
sentences  The cost of training on whole sentences, beside that of training on blocks.
"""

import tempfile
import time
from itertools import islice
from pathlib import Path

import torch
from common import compare, parser_for, planned_study, started_training
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
from transformers.trainer_callback import PrinterCallback

from hf_synlm.data.perturbations import ORIGINAL
from hf_synlm.data.subwords import END
from hf_synlm.models.batches import blocks
from hf_synlm.models.neural.references import bits_per_word
from hf_synlm.process import keep_freed_memory
from hf_synlm.training.group import Group

GRAMMAR_MODELS = "srn,lstm,transformer,srnng-td-marginal,rnng-td-marginal,tg-td-marginal"
TEXT_MODELS = "lstm,transformer"
TARGET_BITS = 5.40
STOCK_RATES = (1e-3, 3e-3, 1e-2)
MOST_EPOCHS = 8
BLOCK = 128
TIMED_SHARE = 0.03


def of_order(order):
    """Return the study and the settings that give one order of the default grammar."""
    return {"name": "wordorder", "orders": order, "comp": "follows"}


def of_treebank(folder):
    """Return the study and the settings that give a treebank's text as it was written."""
    settings = {"name": "impossible", "text": [str(folder)], "languages": ORIGINAL, "curve": [1]}
    # Without a training file of its own, the treebank is cut into folds.
    return settings | {"keep_splits": any(folder.glob("*train*"))}


def measured(corpus, model, device="cpu", **settings):
    """Train and score one model, and return its test bits per word and the CPU seconds."""
    study, job = planned_study(**corpus, models=model, device=device, **settings)
    start = time.process_time()
    outcome = study.work(job, device)
    seconds = time.process_time() - start
    lines = next(iter(outcome.results.values()))
    return lines[0]["bits_per_word"], seconds


def estimated_seconds(corpus, model, **settings):
    """Estimate the CPU seconds of a training from a few of its updates."""
    training = started_training(**corpus, models=model, device="cpu", **settings).training
    updates = training.updates()
    next(updates)  # this one compiles the kernels
    count = max(10, round(TIMED_SHARE * training.total))
    start = time.process_time()
    done = len(list(islice(updates, count)))
    return (time.process_time() - start) * training.total / done


def losses(title, corpus, references, models, device):
    print(title)
    for model in references:
        print(f"  {model}: {measured(corpus, model)[0]:.3f} bits per word", flush=True)
    for model in models.split(","):
        if device != "cpu":
            print(f"  {model}: {measured(corpus, model, device)[0]:.3f} bits per word", flush=True)
            continue
        next(started_training(**corpus, models=model, device="cpu").training.updates())
        papers = estimated_seconds(corpus, model, training="paper")
        bits, seconds = measured(corpus, model)
        compare(f"  {model}: {bits:.3f} bits per word", seconds, "the paper's recipe", papers)


def stock_training(corpus, rate, epochs):
    """Train a GPT-2 with the stock Trainer, and return its test bits per word and the CPU seconds.

    It has the size of our Transformer. It gets no dropout and a short warm-up, which both help it.
    """
    encoding = corpus.fold.encoding("words")
    inputs, _ = blocks(encoding.encode(corpus.train), BLOCK)
    rows = [{"input_ids": row, "labels": row} for row in torch.from_numpy(inputs[:-1]).long()]
    sizes = {"n_layer": 2, "n_embd": 128, "n_head": 2, "n_positions": BLOCK}
    no_dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    tokens = {"vocab_size": len(encoding.tokens), "bos_token_id": END, "eos_token_id": END}
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(**sizes, **no_dropout, **tokens))
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            learning_rate=rate,
            num_train_epochs=epochs,
            warmup_steps=30,
            save_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
        )
        trainer = Trainer(model, arguments, train_dataset=rows)
        trainer.remove_callback(PrinterCallback)
        start = time.process_time()
        trainer.train()
        seconds = time.process_time() - start
    nats = Group(model).scored_nats([encoding.encode(corpus.test)], BLOCK).sum()
    bits = bits_per_word(nats, corpus.test)
    print(f"stock, {epochs} epochs at {rate}: {bits:.3f} bits in {seconds:.0f} s", flush=True)
    return bits, seconds


def race_with_stock(order):
    """Give each side ever longer trainings, and compare the shortest that reach the target."""
    language = of_order(order)
    next(started_training(**language, models="transformer", device="cpu").training.updates())
    for epochs in range(1, MOST_EPOCHS + 1):
        bits, ours = measured(language, "transformer", epochs=epochs)
        print(f"ours, {epochs} epochs: {bits:.3f} bits in {ours:.0f} s", flush=True)
        if bits <= TARGET_BITS:
            break

    study, job = planned_study(**language, models="transformer")
    corpus = study.corpus(0, job.task.languages[0])
    by_rate = {rate: stock_training(corpus, rate, epochs=2) for rate in STOCK_RATES}
    best_rate = min(by_rate, key=by_rate.get)
    bits, theirs = by_rate[best_rate]
    for epochs in range(3, MOST_EPOCHS + 1):
        if bits > TARGET_BITS:
            bits, theirs = stock_training(corpus, best_rate, epochs)
    peer = "stock" if bits <= TARGET_BITS else "stock, which has not reached it, over"
    compare(f"to {TARGET_BITS} bits per word", ours, peer, theirs)


def sentences_beside_blocks(order):
    stock = {"architectures": {"gpt2": {"config_name": "gpt2.json"}}}
    for model, settings in (("srn", {}), ("lstm", {}), ("transformer", {}), ("gpt2", stock)):
        whole, in_blocks = (
            estimated_seconds(of_order(order), model, whole_sentences=choice, **settings)
            for choice in (True, False)
        )
        print(f"{model}: whole sentences cost {whole / in_blocks:.2f} times as much as blocks")


def main():
    parser = parser_for(__doc__)
    parser.add_argument("treebanks", nargs="*", type=Path, help="folders of CoNLL-U files")
    parser.add_argument("--parts", default="losses,stock,sentences")
    parser.add_argument("--orders", nargs="*", default=["LLLLLL", "RRRRRR"])
    parser.add_argument("--models", help="in place of all families, or the LSTM and Transformer")
    parser.add_argument("--device", default="cpu", help="with cuda, the losses are not timed")
    options = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    if "losses" in options.parts:
        for order in options.orders:
            models = options.models or GRAMMAR_MODELS
            losses(order, of_order(order), ["oracle", "3gram"], models, options.device)
        for folder in options.treebanks:
            models = options.models or TEXT_MODELS
            losses(folder.name, of_treebank(folder), ["3gram", "5gram"], models, options.device)
    if "stock" in options.parts:
        race_with_stock(options.orders[0])
    if "sentences" in options.parts:
        sentences_beside_blocks(options.orders[0])


if __name__ == "__main__":
    main()
