"""The commands as Python functions, one in each file.

A function's signature is the only definition of its command's flags. The studies' functions are
made from their settings classes instead, by study_command.py.

A function imports the package's heavy parts only when it runs, so that `synlm --help` is instant.
"""
