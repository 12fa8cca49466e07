"""Pages, tables, figures and cards in general."""
