"""Reading users' files, and refusing them clearly."""
