"""The layers that neural models share: matrix products, recurrent cells and the softmax, for groups of models."""
