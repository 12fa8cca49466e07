"""The Transformer Grammar of Sartran et al. (2022).

It is a Transformer over the top-down actions of a tree. When a phrase is closed, one position sums
it up, and later positions attend to that one instead of to the phrase's contents. `layout` works
out what each position may see, and `network` runs the layers.
"""
