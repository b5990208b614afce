"""The scheduler race: two stages that do nothing, so that only overhead shows."""
