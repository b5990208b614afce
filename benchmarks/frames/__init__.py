"""Two frames by time from a long AV1 video, as a robot's dataset has them."""
