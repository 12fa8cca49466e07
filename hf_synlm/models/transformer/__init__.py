"""The Transformer of Kuribayashi et al. (2024), as the XGLM class of transformers."""
