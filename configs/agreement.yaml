# For `synlm generalise`: do models learn to agree with the subject, or with the nearest noun?
# It withholds every subject that holds a noun of the other number. In the first order that noun
# can stand next to the verb, and in the second it cannot. The models are narrow, to be quick.
grammar: grammars/few-words.yaml
withhold:
  - /^NP_Subj_S/ << /^(Noun|Pronoun)_P/
  - /^NP_Subj_P/ << /^(Noun|Pronoun)_S/
orders: [SVO-none-NRel-Prep, SVO-none-RelN-Post]
models: [2gram, 3gram, lstm, transformer, rnng-td-marginal]
tokenizer: word
pairs: 60
sentences: 6000
folds: [0, 1, 2]
epochs: 4
architectures:
  transformer: {d_model: 48, attention_heads: 3, ffn_dim: 96}
  lstm: {embedding_size: 48, hidden_size: 48}
  rnng: {hidden_size: 32}
