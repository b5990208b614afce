"""A kit for tests of code that loads with mmload: servers that fail on demand, and sample media.

pytest imports this package in every project that has mmload installed, so whatever is slow to
import or optional is imported where it is used.
"""

from mmload.testing.http import http_server
from mmload.testing.s3 import s3_server

__all__ = ["http_server", "s3_server"]
