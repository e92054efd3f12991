"""Private. Fitting policies and comparing them."""
