"""The layers that neural models share: matrix products, recurrent cells and the softmax.

They work on a group of models at once, which are called its members. So most tensors have a leading
axis of members. Start with `grouped`, which has the plain layers.
"""
