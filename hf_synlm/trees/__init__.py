"""A corpus of trees as flat arrays: sampling, treebanks, reordering, actions and memory tokens."""
