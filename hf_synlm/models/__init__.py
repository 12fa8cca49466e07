"""The model families, and the interfaces through which the rest of the package uses them.

`language_model` is how any model scores text, `learner` is how a study fits one, `architecture`
describes a family, and `registry` reads a model's name. Each family has a folder. Importing these
interfaces does not import torch, so that work with n-grams starts quickly.
"""
