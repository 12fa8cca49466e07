# The default run of synlm wordorder, with the oracle added: the 12 n-gram rows and their distance from the grammar.
models: [3gram, 4gram, 5gram, 3gram-td, 4gram-td, 5gram-td, 3gram-bu, 4gram-bu, 5gram-bu, 3gram-lc, 4gram-lc, 5gram-lc,
         oracle]
folds: [0, 1, 2, 3, 4]
