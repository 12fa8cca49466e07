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
    """Run the word-order study and print its table.

    Every model learns every order of one grammar or treebank, and is scored on whether it finds the common orders easy.

    The keywords are the command's flags and the other keys of its config file, and win over the file `config`.
    Only what the folder `out` lacks is computed. Returns its tables, as `load_run` does, or with `dry_run` the table
    `missing`.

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
    """Run the memory study and print its grid.

    Models that see the last k tokens get a memory token every m words. The grid gives their KL.

    The keywords are the command's flags and the other keys of its config file, and win over the file `config`.
    Only what the folder `out` lacks is computed. Returns its tables, as `load_run` does, or with `dry_run` the table
    `missing`.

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
    """Run the impossible-language study on a text, and print each language beside its control.

    Every model learns the text as it is, and shuffled, reversed or otherwise perturbed.

    The keywords are the command's flags and the other keys of its config file, and win over the file `config`.
    Only what the folder `out` lacks is computed. Returns its tables, as `load_run` does, or with `dry_run` the table
    `missing`.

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
    sentence: str | None = None,
    reader: str | None = None,
    response: str | Sequence[str] | None = None,
    model: str | Path | Sequence[str | Path] | None = None,
    predictor: str | Sequence[str] | None = None,
    measures: str | Sequence[str] | None = None,
    context_words: int | str | Sequence[int | str] | None = None,
    frequency: str | None = None,
    language: str | None = None,
    baseline: str | None = None,
    spillover: int | str | Sequence[int] | None = None,
    separator: str | None = None,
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

    `table` is a file or a data frame, with a row for each word or for each reader and word. Each `model` is scored, and
    each `predictor` column is taken as it is. The table `fits` has their gains over a baseline, on held-out words.

    The keywords are the command's flags and the other keys of its config file, and win over the file `config`.
    Only what the folder `out` lacks is computed. Returns its tables, as `load_run` does, or with `dry_run` the table
    `missing`.

    >>> reading("times.csv", out="results", column="word", group="story", position="zone", response="rt",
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
    """Ask whether each treebank's word order is easier to learn than the orders that it could have had.

    Every model learns each language in its attested order, and under fitted, reversed, shortest and random ordering
    grammars.

    The keywords are the command's flags and the other keys of its config file, and win over the file `config`.
    Only what the folder `out` lacks is computed. Returns its tables, as `load_run` does, or with `dry_run` the table
    `missing`.

    >>> languages(["UD_Irish-IDT", "UD_Japanese-GSD"], out="results")["ranks"]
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
    sentence: str | None = None,
    reader: str | None = None,
    response: str | Sequence[str] | None = None,
    model: str | Path | Sequence[str | Path] | None = None,
    predictor: str | Sequence[str] | None = None,
    measures: str | Sequence[str] | None = None,
    context_words: int | str | Sequence[int | str] | None = None,
    frequency: str | None = None,
    language: str | None = None,
    baseline: str | None = None,
    spillover: int | str | Sequence[int] | None = None,
    separator: str | None = None,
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
