"""The Transformer Grammar of Sartran et al. (2022)."""
