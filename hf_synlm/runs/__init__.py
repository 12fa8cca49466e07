"""The runner of any study, its store and its executors."""
