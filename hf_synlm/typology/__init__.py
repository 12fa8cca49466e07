"""How common each order is, the five scores and their significance."""
