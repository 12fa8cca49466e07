"""LSTM and simple recurrent language models."""
