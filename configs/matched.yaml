# The word-order paper's 19 trained rows on one fold, with every neural model at about one size.
# In the paper, the models with little memory are also 35 to 70 times smaller than their rivals.
models: [3gram, 4gram, 5gram, 3gram-td, 4gram-td, 5gram-td, 3gram-bu, 4gram-bu, 5gram-bu, 3gram-lc, 4gram-lc, 5gram-lc,
         transformer, lstm, srn, rnng-td-marginal, rnng-lc-marginal, srnng-td-marginal, srnng-lc-marginal]
folds: [0]
comp: follows
epochs: 2
architectures:
  transformer: {d_model: 48, attention_heads: 3, ffn_dim: 96}
  lstm: {embedding_size: 48, hidden_size: 48}
  srn: {embedding_size: 80, hidden_size: 80}
  rnng: {hidden_size: 32}
  srnng: {hidden_size: 64}
