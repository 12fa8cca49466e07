# The rows that the ACL version adds. Run it into the folder of paper.yaml to get one table.
# Its -joint rows, bracket F1 and stack depths come with the RNNGs of paper.yaml.
tokenizer: sentencepiece
models: [transformer-td, transformer-lc, lstm-td, lstm-lc, srn-td, srn-lc]
training: paper
training_seed: 1
keep_diverged: true
unit: paper
