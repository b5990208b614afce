"""The plugin hooks, the types that they return, and the registry that collects them."""
