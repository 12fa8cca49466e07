"""How common each word order is, and whether the orders that a model finds easy are the common ones."""
