"""Withhold a construction from training, and print how well each model generalises to it.

Every model is trained once without the construction, and once as a control that loses as much
other text. The gap is how much harder the first then finds the construction.

>>> generalise(out="results", grammar="roles", withhold="/^NP_Subj/ << PP")["gaps"]
"""
