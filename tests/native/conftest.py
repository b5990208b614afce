import numpy as np
import pytest

from mmload import native


@pytest.fixture
def core():
    if native.absence:
        pytest.skip(f"there is no native core: {native.absence}")
    return native.core


@pytest.fixture
def use_kernels(core):
    """Give a function that chooses the "avx2" or the "portable" kernels."""
    before = core.uses_avx2()

    def use_kernels(kind):
        core.allow_avx2(kind == "avx2")
        if core.uses_avx2() != (kind == "avx2"):
            pytest.skip("this processor has no AVX2")

    yield use_kernels
    core.allow_avx2(before)


@pytest.fixture(params=["avx2", "portable"])
def kernels(request, use_kernels):
    use_kernels(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
