"""A long run on a faulty server, with caches and resumes, that must lose nothing and not grow."""
