"""The paper's Transformer, which is the stock XGLM class."""
