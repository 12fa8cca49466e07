"""Datasets: the builders that `load_dataset` finds, and exports."""
