"""Recurrent neural network grammars (Dyer et al. 2016).

An RNNG generates a tree by three kinds of action. NT opens a node, SHIFT generates a subword, and
REDUCE closes the last open node. Each pushes an item on a stack. REDUCE first pops the node's label
and children, and composes them into the one item that it pushes. A recurrent network reads the
stack, and predicts the next action from its top.

`plan` and `network` score known derivations in bulk. `stepper` and `composition` take one action at
a time, for search and generation.
"""
