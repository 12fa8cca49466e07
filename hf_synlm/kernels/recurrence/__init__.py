"""LSTM and tanh layers over sequences and stacks, with a kernel for each kind of device.

Start with `levels`, which explains rows, slots and levels, and then read `plain_cells`.
"""
