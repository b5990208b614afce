"""On free-threaded Python, mmload leaves the GIL off."""

import sys
import sysconfig

import pytest

from mmload import Pipeline


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_stages_run_without_the_gil():
    assert list(Pipeline([0]).map(lambda _: sys._is_gil_enabled())) == [False]
