"""The paper's Transformer, which is the XGLM class of transformers."""
