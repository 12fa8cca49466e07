# Written by `python run_scripts/write_stub.py` from each study's settings.py. Do not edit it.
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, overload

import pandas as pd

def wordorder(
    out: str | Path,
    *,
    config: str | Path | None = None,
    grammar: str | Path | None = None,
    lexicon_seed: int | Literal["fold"] | None = None,
    treebank: str | Path | Sequence[str | Path] | None = None,
    relations: str | Path | None = None,
    keep_splits: bool | None = None,
    licence: str | None = None,
    source: Any | None = None,
    orders: str | Sequence[str] | None = None,
    comp: str | None = None,
    words: bool | None = None,
    measures: bool | None = None,
    frequencies: str | Path | None = None,
    weighting: str | None = None,
    unit: Literal["bits", "paper"] | None = None,
    tokenizer: Literal["bpe", "sentencepiece", "word"] | None = None,
    sentences: int | None = None,
    max_train_length: int | None = None,
    training_seed: int | Literal["corpus"] | None = None,
    models: str | Sequence[str] | None = None,
    folds: int | str | Sequence[int] | None = None,
    training: Literal["converging", "paper"] | None = None,
    epochs: int | None = None,
    recipe: Mapping[str, Any] | None = None,
    rnng_recipe: Mapping[str, Any] | None = None,
    architectures: Mapping[str, Any] | None = None,
    parameters: int | None = None,
    precision: Literal["auto", "float32", "bfloat16"] | None = None,
    beam: Mapping[str, Any] | None = None,
    guide: bool | None = None,
    parses: int | None = None,
    search_sentences: int | None = None,
    fewshot: Mapping[str, Any] | None = None,
    pairs: int | None = None,
    curve: float | str | Sequence[float] | None = None,
    curve_over: Literal["updates", "data"] | None = None,
    whole_sentences: bool | None = None,
    keep_diverged: bool | None = None,
    save_models: bool | None = None,
    plugins: str | Path | Sequence[str | Path] | None = None,
    device: str | None = None,
    group_size: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]:
    """Test whether models find the word orders that are common in the world easier to learn.

    Every model learns every word order of one grammar or treebank, as in Kuribayashi et al. (2024).
    Its costs are then scored against how common each order is.

    The keywords are the command's flags and the other keys of its config file. They win over the
    settings in the file `config`. Only the results that the folder `out` lacks are computed.

    The result is the run's tables, as `load_run` gives them. With `dry_run=True` nothing is
    written, and the only table is `missing`, which lists the work that is left to do.

    >>> wordorder("results", models=["3gram", "3gram-lc"], folds=[0, 1])["scores"]
    """

def memory(
    out: str | Path,
    *,
    config: str | Path | None = None,
    grammars: str | Sequence[str] | None = None,
    grammar: str | Path | None = None,
    treebank: str | Path | None = None,
    height: int | None = None,
    windows: int | str | Sequence[int] | None = None,
    mem: int | str | Sequence[int | str] | None = None,
    sentences: int | None = None,
    held_out: int | None = None,
    models: Literal["count", "neural"] | str | Sequence[Literal["count", "neural"]] | None = None,
    steps: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]:
    """Test whether syntactic structure can make up for a short memory.

    Each model sees only the last k tokens, and gets a memory token about every m words. The result
    is a grid, by k and m, of the models' KL divergence from the true grammar.

    The keywords are the command's flags and the other keys of its config file. They win over the
    settings in the file `config`. Only the results that the folder `out` lacks are computed.

    The result is the run's tables, as `load_run` gives them. With `dry_run=True` nothing is
    written, and the only table is `missing`, which lists the work that is left to do.

    >>> memory("results", grammars=["000", "111"], windows=[2, 3])["kl"]
    """

def impossible(
    text: str | Path | Sequence[str | Path] | None = None,
    *,
    out: str | Path,
    config: str | Path | None = None,
    grammar: str | Path | None = None,
    keep_splits: bool | None = None,
    licence: str | None = None,
    tokens: Literal["words", "subwords"] | None = None,
    languages: str | Sequence[str] | None = None,
    models: str | Sequence[str] | None = None,
    seeds: int | None = None,
    sentences: int | None = None,
    curve: float | str | Sequence[float] | None = None,
    pairs: int | None = None,
    parses: int | None = None,
    tokenizer: Literal["bpe", "sentencepiece", "word"] | None = None,
    max_train_length: int | None = None,
    training_seed: int | Literal["corpus"] | None = None,
    folds: int | str | Sequence[int] | None = None,
    training: Literal["converging", "paper"] | None = None,
    epochs: int | None = None,
    recipe: Mapping[str, Any] | None = None,
    rnng_recipe: Mapping[str, Any] | None = None,
    architectures: Mapping[str, Any] | None = None,
    parameters: int | None = None,
    precision: Literal["auto", "float32", "bfloat16"] | None = None,
    beam: Mapping[str, Any] | None = None,
    guide: bool | None = None,
    search_sentences: int | None = None,
    fewshot: Mapping[str, Any] | None = None,
    curve_over: Literal["updates", "data"] | None = None,
    whole_sentences: bool | None = None,
    keep_diverged: bool | None = None,
    save_models: bool | None = None,
    plugins: str | Path | Sequence[str | Path] | None = None,
    device: str | None = None,
    group_size: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]:
    """Test whether models learn a real text more easily than impossible versions of it.

    Every model learns the text as it is, and also shuffled, reversed or otherwise perturbed, as in
    Kallini et al. (2024). Each perturbed language is then compared with its control.

    The keywords are the command's flags and the other keys of its config file. They win over the
    settings in the file `config`. Only the results that the folder `out` lacks are computed.

    The result is the run's tables, as `load_run` gives them. With `dry_run=True` nothing is
    written, and the only table is `missing`, which lists the work that is left to do.

    >>> impossible("text.txt", out="results", languages=["shuffle", "local-3"])["differences"]
    """

def reading(
    table: Any | None = None,
    *,
    out: str | Path,
    config: str | Path | None = None,
    column: str | None = None,
    group: str | Sequence[str] | None = None,
    position: str | None = None,
    item: str | Sequence[str] | None = None,
    sentence: str | None = None,
    reader: str | None = None,
    response: str | Sequence[str] | None = None,
    missing: str | float | Sequence[str | float] | None = None,
    range: str | float | Sequence[str | float] | None = None,
    log: bool | None = None,
    keep_punctuation: bool | None = None,
    model: str | Path | Sequence[str | Path] | None = None,
    plugins: str | Path | Sequence[str | Path] | None = None,
    predictor: str | Sequence[str] | None = None,
    measures: str | Sequence[str] | None = None,
    context_words: int | str | Sequence[int | str] | None = None,
    frequency: str | None = None,
    counts: str | None = None,
    language: str | None = None,
    baseline: str | None = None,
    spillover: int | str | Sequence[int] | None = None,
    predict: Any | None = None,
    predict_group: str | Sequence[str] | None = None,
    predict_sentences: str | None = None,
    critical: str | None = None,
    separator: str | None = None,
    start_with: str | None = None,
    word_ends: bool | None = None,
    dtype: Literal["float32", "bfloat16", "float16"] | None = None,
    beam_size: int | None = None,
    word_beam_size: int | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]:
    """Find how well models predict people's reading times.

    `table` is a file, several files or a data frame, with a row for each word or for each reader
    and word. Each `model` is scored, and each `predictor` column is taken as it is. The table
    `fits` has their gains over a baseline, on held-out words.

    The keywords are the command's flags and the other keys of its config file. They win over the
    settings in the file `config`. Only the results that the folder `out` lacks are computed.

    The result is the run's tables, as `load_run` gives them. With `dry_run=True` nothing is
    written, and the only table is `missing`, which lists the work that is left to do.

    >>> reading("times.csv", out="results", group="story", position="zone", response="rt",
    ...         model="distilbert/distilgpt2", language="en")["fits"]
    """

def languages(
    treebanks: str | Path | Sequence[str | Path] | None = None,
    *,
    out: str | Path,
    config: str | Path | None = None,
    random: int | None = None,
    ordering: str | Path | Sequence[str | Path] | None = None,
    words_each: int | None = None,
    forms: Literal["word", "lemma", "upos"] | None = None,
    keep_splits: bool | None = None,
    models: str | Sequence[str] | None = None,
    sentences: int | None = None,
    pairs: int | None = None,
    parses: int | None = None,
    tokenizer: Literal["bpe", "sentencepiece", "word"] | None = None,
    max_train_length: int | None = None,
    training_seed: int | Literal["corpus"] | None = None,
    folds: int | str | Sequence[int] | None = None,
    training: Literal["converging", "paper"] | None = None,
    epochs: int | None = None,
    recipe: Mapping[str, Any] | None = None,
    rnng_recipe: Mapping[str, Any] | None = None,
    architectures: Mapping[str, Any] | None = None,
    parameters: int | None = None,
    precision: Literal["auto", "float32", "bfloat16"] | None = None,
    beam: Mapping[str, Any] | None = None,
    guide: bool | None = None,
    search_sentences: int | None = None,
    fewshot: Mapping[str, Any] | None = None,
    curve: float | str | Sequence[float] | None = None,
    curve_over: Literal["updates", "data"] | None = None,
    whole_sentences: bool | None = None,
    keep_diverged: bool | None = None,
    save_models: bool | None = None,
    plugins: str | Path | Sequence[str | Path] | None = None,
    device: str | None = None,
    group_size: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]:
    """Test whether each treebank's word order is easier to learn than the orders it could have had.

    Every model learns each language in its attested order, and as ordering grammars rearrange it.
    Such a grammar gives each dependency relation a fixed position around its head. `fitted` comes
    nearest to the language's own order, `reversed` is its mirror image, and `shortest` keeps the
    dependencies short. The others are random.

    The keywords are the command's flags and the other keys of its config file. They win over the
    settings in the file `config`. Only the results that the folder `out` lacks are computed.

    The result is the run's tables, as `load_run` gives them. With `dry_run=True` nothing is
    written, and the only table is `missing`, which lists the work that is left to do.

    >>> languages(["UD_Irish-IDT", "UD_Japanese-GSD"], out="results")["ranks"]
    """

def generalise(
    out: str | Path,
    *,
    config: str | Path | None = None,
    withhold: str | Sequence[str] | None = None,
    grammar: str | Path | None = None,
    treebank: str | Path | Sequence[str | Path] | None = None,
    text: str | Path | Sequence[str | Path] | None = None,
    relations: str | Path | None = None,
    keep_splits: bool | None = None,
    licence: str | None = None,
    orders: str | Sequence[str] | None = None,
    comp: str | None = None,
    suite: str | Path | Sequence[str | Path] | None = None,
    models: str | Sequence[str] | None = None,
    sentences: int | None = None,
    pairs: int | None = None,
    tokenizer: Literal["bpe", "sentencepiece", "word"] | None = None,
    max_train_length: int | None = None,
    training_seed: int | Literal["corpus"] | None = None,
    folds: int | str | Sequence[int] | None = None,
    training: Literal["converging", "paper"] | None = None,
    epochs: int | None = None,
    recipe: Mapping[str, Any] | None = None,
    rnng_recipe: Mapping[str, Any] | None = None,
    architectures: Mapping[str, Any] | None = None,
    parameters: int | None = None,
    precision: Literal["auto", "float32", "bfloat16"] | None = None,
    beam: Mapping[str, Any] | None = None,
    guide: bool | None = None,
    parses: int | None = None,
    search_sentences: int | None = None,
    fewshot: Mapping[str, Any] | None = None,
    curve: float | str | Sequence[float] | None = None,
    curve_over: Literal["updates", "data"] | None = None,
    whole_sentences: bool | None = None,
    keep_diverged: bool | None = None,
    save_models: bool | None = None,
    plugins: str | Path | Sequence[str | Path] | None = None,
    device: str | None = None,
    group_size: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]:
    """Withhold a construction from training, and print how well each model generalises to it.

    Every model is trained once without the construction, and once as a control that loses as much
    other text. The gap is how much harder the first then finds the construction.

    The keywords are the command's flags and the other keys of its config file. They win over the
    settings in the file `config`. Only the results that the folder `out` lacks are computed.

    The result is the run's tables, as `load_run` gives them. With `dry_run=True` nothing is
    written, and the only table is `missing`, which lists the work that is left to do.

    >>> generalise(out="results", grammar="roles", withhold="/^NP_Subj/ << PP")["gaps"]
    """

@overload
def run_study(
    study: Literal["wordorder"],
    out: str | Path,
    *,
    config: str | Path | None = None,
    grammar: str | Path | None = None,
    lexicon_seed: int | Literal["fold"] | None = None,
    treebank: str | Path | Sequence[str | Path] | None = None,
    relations: str | Path | None = None,
    keep_splits: bool | None = None,
    licence: str | None = None,
    source: Any | None = None,
    orders: str | Sequence[str] | None = None,
    comp: str | None = None,
    words: bool | None = None,
    measures: bool | None = None,
    frequencies: str | Path | None = None,
    weighting: str | None = None,
    unit: Literal["bits", "paper"] | None = None,
    tokenizer: Literal["bpe", "sentencepiece", "word"] | None = None,
    sentences: int | None = None,
    max_train_length: int | None = None,
    training_seed: int | Literal["corpus"] | None = None,
    models: str | Sequence[str] | None = None,
    folds: int | str | Sequence[int] | None = None,
    training: Literal["converging", "paper"] | None = None,
    epochs: int | None = None,
    recipe: Mapping[str, Any] | None = None,
    rnng_recipe: Mapping[str, Any] | None = None,
    architectures: Mapping[str, Any] | None = None,
    parameters: int | None = None,
    precision: Literal["auto", "float32", "bfloat16"] | None = None,
    beam: Mapping[str, Any] | None = None,
    guide: bool | None = None,
    parses: int | None = None,
    search_sentences: int | None = None,
    fewshot: Mapping[str, Any] | None = None,
    pairs: int | None = None,
    curve: float | str | Sequence[float] | None = None,
    curve_over: Literal["updates", "data"] | None = None,
    whole_sentences: bool | None = None,
    keep_diverged: bool | None = None,
    save_models: bool | None = None,
    plugins: str | Path | Sequence[str | Path] | None = None,
    device: str | None = None,
    group_size: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]: ...
@overload
def run_study(
    study: Literal["memory"],
    out: str | Path,
    *,
    config: str | Path | None = None,
    grammars: str | Sequence[str] | None = None,
    grammar: str | Path | None = None,
    treebank: str | Path | None = None,
    height: int | None = None,
    windows: int | str | Sequence[int] | None = None,
    mem: int | str | Sequence[int | str] | None = None,
    sentences: int | None = None,
    held_out: int | None = None,
    models: Literal["count", "neural"] | str | Sequence[Literal["count", "neural"]] | None = None,
    steps: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]: ...
@overload
def run_study(
    study: Literal["impossible"],
    out: str | Path,
    *,
    config: str | Path | None = None,
    text: str | Path | Sequence[str | Path] | None = None,
    grammar: str | Path | None = None,
    keep_splits: bool | None = None,
    licence: str | None = None,
    tokens: Literal["words", "subwords"] | None = None,
    languages: str | Sequence[str] | None = None,
    models: str | Sequence[str] | None = None,
    seeds: int | None = None,
    sentences: int | None = None,
    curve: float | str | Sequence[float] | None = None,
    pairs: int | None = None,
    parses: int | None = None,
    tokenizer: Literal["bpe", "sentencepiece", "word"] | None = None,
    max_train_length: int | None = None,
    training_seed: int | Literal["corpus"] | None = None,
    folds: int | str | Sequence[int] | None = None,
    training: Literal["converging", "paper"] | None = None,
    epochs: int | None = None,
    recipe: Mapping[str, Any] | None = None,
    rnng_recipe: Mapping[str, Any] | None = None,
    architectures: Mapping[str, Any] | None = None,
    parameters: int | None = None,
    precision: Literal["auto", "float32", "bfloat16"] | None = None,
    beam: Mapping[str, Any] | None = None,
    guide: bool | None = None,
    search_sentences: int | None = None,
    fewshot: Mapping[str, Any] | None = None,
    curve_over: Literal["updates", "data"] | None = None,
    whole_sentences: bool | None = None,
    keep_diverged: bool | None = None,
    save_models: bool | None = None,
    plugins: str | Path | Sequence[str | Path] | None = None,
    device: str | None = None,
    group_size: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]: ...
@overload
def run_study(
    study: Literal["reading"],
    out: str | Path,
    *,
    config: str | Path | None = None,
    table: Any | None = None,
    column: str | None = None,
    group: str | Sequence[str] | None = None,
    position: str | None = None,
    item: str | Sequence[str] | None = None,
    sentence: str | None = None,
    reader: str | None = None,
    response: str | Sequence[str] | None = None,
    missing: str | float | Sequence[str | float] | None = None,
    range: str | float | Sequence[str | float] | None = None,
    log: bool | None = None,
    keep_punctuation: bool | None = None,
    model: str | Path | Sequence[str | Path] | None = None,
    plugins: str | Path | Sequence[str | Path] | None = None,
    predictor: str | Sequence[str] | None = None,
    measures: str | Sequence[str] | None = None,
    context_words: int | str | Sequence[int | str] | None = None,
    frequency: str | None = None,
    counts: str | None = None,
    language: str | None = None,
    baseline: str | None = None,
    spillover: int | str | Sequence[int] | None = None,
    predict: Any | None = None,
    predict_group: str | Sequence[str] | None = None,
    predict_sentences: str | None = None,
    critical: str | None = None,
    separator: str | None = None,
    start_with: str | None = None,
    word_ends: bool | None = None,
    dtype: Literal["float32", "bfloat16", "float16"] | None = None,
    beam_size: int | None = None,
    word_beam_size: int | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]: ...
@overload
def run_study(
    study: Literal["languages"],
    out: str | Path,
    *,
    config: str | Path | None = None,
    treebanks: str | Path | Sequence[str | Path] | None = None,
    random: int | None = None,
    ordering: str | Path | Sequence[str | Path] | None = None,
    words_each: int | None = None,
    forms: Literal["word", "lemma", "upos"] | None = None,
    keep_splits: bool | None = None,
    models: str | Sequence[str] | None = None,
    sentences: int | None = None,
    pairs: int | None = None,
    parses: int | None = None,
    tokenizer: Literal["bpe", "sentencepiece", "word"] | None = None,
    max_train_length: int | None = None,
    training_seed: int | Literal["corpus"] | None = None,
    folds: int | str | Sequence[int] | None = None,
    training: Literal["converging", "paper"] | None = None,
    epochs: int | None = None,
    recipe: Mapping[str, Any] | None = None,
    rnng_recipe: Mapping[str, Any] | None = None,
    architectures: Mapping[str, Any] | None = None,
    parameters: int | None = None,
    precision: Literal["auto", "float32", "bfloat16"] | None = None,
    beam: Mapping[str, Any] | None = None,
    guide: bool | None = None,
    search_sentences: int | None = None,
    fewshot: Mapping[str, Any] | None = None,
    curve: float | str | Sequence[float] | None = None,
    curve_over: Literal["updates", "data"] | None = None,
    whole_sentences: bool | None = None,
    keep_diverged: bool | None = None,
    save_models: bool | None = None,
    plugins: str | Path | Sequence[str | Path] | None = None,
    device: str | None = None,
    group_size: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]: ...
@overload
def run_study(
    study: Literal["generalise"],
    out: str | Path,
    *,
    config: str | Path | None = None,
    withhold: str | Sequence[str] | None = None,
    grammar: str | Path | None = None,
    treebank: str | Path | Sequence[str | Path] | None = None,
    text: str | Path | Sequence[str | Path] | None = None,
    relations: str | Path | None = None,
    keep_splits: bool | None = None,
    licence: str | None = None,
    orders: str | Sequence[str] | None = None,
    comp: str | None = None,
    suite: str | Path | Sequence[str | Path] | None = None,
    models: str | Sequence[str] | None = None,
    sentences: int | None = None,
    pairs: int | None = None,
    tokenizer: Literal["bpe", "sentencepiece", "word"] | None = None,
    max_train_length: int | None = None,
    training_seed: int | Literal["corpus"] | None = None,
    folds: int | str | Sequence[int] | None = None,
    training: Literal["converging", "paper"] | None = None,
    epochs: int | None = None,
    recipe: Mapping[str, Any] | None = None,
    rnng_recipe: Mapping[str, Any] | None = None,
    architectures: Mapping[str, Any] | None = None,
    parameters: int | None = None,
    precision: Literal["auto", "float32", "bfloat16"] | None = None,
    beam: Mapping[str, Any] | None = None,
    guide: bool | None = None,
    parses: int | None = None,
    search_sentences: int | None = None,
    fewshot: Mapping[str, Any] | None = None,
    curve: float | str | Sequence[float] | None = None,
    curve_over: Literal["updates", "data"] | None = None,
    whole_sentences: bool | None = None,
    keep_diverged: bool | None = None,
    save_models: bool | None = None,
    plugins: str | Path | Sequence[str | Path] | None = None,
    device: str | None = None,
    group_size: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]: ...
@overload
def run_study(
    study: str,
    out: str | Path,
    *,
    config: str | Path | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
) -> dict[str, pd.DataFrame]: ...
