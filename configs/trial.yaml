# All 20 rows on two cores, to see that everything runs. It is far too small to conclude from.
models: [3gram, 4gram, 5gram, 3gram-td, 4gram-td, 5gram-td, 3gram-bu, 4gram-bu, 5gram-bu, 3gram-lc, 4gram-lc, 5gram-lc,
         transformer, lstm, srn, rnng-td, rnng-lc, srnng-td, srnng-lc, "fewshot:HuggingFaceTB/SmolLM2-135M"]
folds: [0]
comp: L
sentences: 300
epochs: 1
recipe: {batch_size: 8}
rnng_recipe: {batch_size: 64}
search_sentences: 4
beam: {size: 10, word_size: 3}
fewshot: {shots: 2, prompts: 1, sentences: 4}
