"""Coverage-guided fuzzing of the readers that mmload has of its own. See CONTRIBUTING.md."""
