"""The memory study's models, which see only the last k symbols.

A symbol is a word or a memory token, which names the finished subtrees that cover the sentence so
far. The models learn from sequences with gold memory tokens. On new text they read only the words,
and insert memory tokens of their own choice. The choice to insert none is called NOP.
"""
