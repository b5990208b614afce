"""mmload's own storage adapters and containers. They are plugins, and use the public API alone."""
