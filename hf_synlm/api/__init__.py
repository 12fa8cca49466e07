"""One file and one function for each command. Its signature is the only definition of the command's options.

The studies' functions are made from their settings classes instead, by study_command.py.

A function imports the package's heavy parts only when it runs, so that `synlm --help` is instant.
"""
