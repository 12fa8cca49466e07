"""Run the memory study and print its grid.

Models that see the last k tokens get a memory token every m words. The grid gives their KL.

>>> memory("results", grammars=["000", "111"], windows=[2, 3])["kl"]
"""
