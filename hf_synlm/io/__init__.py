"""Reading users' files or refusing them clearly, and writing without loss."""
