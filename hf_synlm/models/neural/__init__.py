"""What all models that learn by gradient share."""
