import contextlib

import pytest

import mmload


@pytest.fixture
def numbers():
    """Makes loaders whose samples are `{"n": 0}`, `{"n": 1}` and so on, and closes them.

    The samples in `bad` fail with a `SampleError`.
    """

    def make(count, *, bad=(), fields=None, **options):
        rows = [{"other" if number in bad else "n": number} for number in range(count)]
        fields = {"n": mmload.Value("n"), **(fields or {})}
        return loaders.enter_context(mmload.Loader(mmload.Dataset(rows), fields, **options))

    with contextlib.ExitStack() as loaders:
        yield make


@pytest.fixture(params=[0, 3])
def threads(request):
    return request.param
