# The default grammar.
base: marked
