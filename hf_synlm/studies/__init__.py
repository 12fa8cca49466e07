"""The studies, each in a folder of its own, and the code that runs any of them into a run folder.

`registry.py` says how to add a study.
"""
