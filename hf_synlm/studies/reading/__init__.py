"""Find how well models predict people's reading times.

`table` is a file, several files or a data frame, with a row for each word or for each reader
and word. Each `model` is scored, and each `predictor` column is taken as it is. The table
`fits` has their gains over a baseline, on held-out words.

>>> reading("times.csv", out="results", group="story", position="zone", response="rt",
...         model="distilbert/distilgpt2", language="en")["fits"]
"""
