# The 20 rows of the word-order paper. Add --grammar basic-grammar.gr for the authors' lexicon.
# It needs a GPU, the sentencepiece extra, and access to the gated LLaMA 2 weights.
tokenizer: sentencepiece
models: [3gram, 4gram, 5gram, 3gram-td, 4gram-td, 5gram-td, 3gram-bu, 4gram-bu, 5gram-bu, 3gram-lc, 4gram-lc, 5gram-lc,
         transformer, lstm, srn, rnng-td, rnng-lc, srnng-td, srnng-lc, "fewshot:meta-llama/Llama-2-7b-hf"]
# The paper's own method, where it differs from our defaults.
training: paper
training_seed: 1
guide: false
beam: {size: 100, word_size: 10, fast_track: 1}
fewshot: {shots: 10, prompts: 1, dtype: bfloat16}
keep_diverged: true
unit: paper
