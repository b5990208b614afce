"""What the order costs, and how well it shuffles and pads."""
