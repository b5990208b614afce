"""Manifests: files that list samples, one in each row.

`formats` says which files are manifests, and `table` opens them. Each reader gives `Rows`, which
keep the file's content compact and make a row only when it is asked for.
"""
