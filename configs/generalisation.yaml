# The n-grams trained on sentences of at most 10 words, and tested on longer ones.
max_train_length: 10
