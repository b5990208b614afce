"""mmload's own decoders. They are plugins, and use the public API alone."""
