"""The layers that neural models share: matrix products, recurrent cells and the softmax.

They work on a group of models at once, so most tensors have a leading axis of members.
"""
