"""Running studies into run folders, and one folder for each study. registry.py says how to add one."""
