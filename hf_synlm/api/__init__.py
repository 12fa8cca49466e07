"""One file and one function for each command. Its signature is the only definition of the command's options.

A function imports the package's heavy parts only when it runs, so that `synlm --help` is instant.
"""
