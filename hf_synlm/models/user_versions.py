"""The marks by which a run folder knows that a stored version is that of a user's model."""

# The version of a user's model has this mark, and then a digest of its plugin and its config.
USER_MARK = "+"
# This starts the version of a user's model that has none. A random number follows it.
NO_VERSION = f"none{USER_MARK}"
