"""LSTM and tanh layers over sequences and stacks, with the cell as one kernel on each kind of device."""
