"""The two experiments as lists of independent jobs, their store and their executors."""
