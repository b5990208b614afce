"""What `import mmload` gives, and what it costs."""

import pytest

import mmload
from tests.making import run_script

PUBLIC = {
    *("Cache", "Dataset", "Loader", "Pipeline", "Stream"),
    *("Array", "Bytes", "Field", "Image", "Key", "Label", "Text", "Valid", "Value"),
    *("Audio", "LogMel", "Video", "Retry", "Limits"),
    *("Buckets", "StateError", "mix"),
    *("DataLoader", "prefetch"),
    *("DatasetError", "Error", "SampleError", "StorageError"),
    *("Adapter", "Container", "Decoder", "Entry", "MediaInfo", "Member", "Request", "hookimpl"),
}
HEAVY = {
    *("torch", "torchvision", "torchaudio", "torchcodec", "webdataset"),
    *("PIL", "simplejpeg", "av", "soundfile", "soxr"),
    *("aiohttp", "fsspec", "s3fs", "botocore", "pyarrow"),
}
OPTIONAL = {
    *("av", "soundfile", "soxr", "torchaudio", "torchcodec"),
    *("aiobotocore", "botocore", "s3fs", "pyarrow", "moto", "pytest"),
}


def test_the_public_names_are_these():
    assert set(mmload.__all__) == set(dir(mmload)) == PUBLIC


@pytest.mark.parametrize("name", sorted(PUBLIC))
def test_each_public_name_exists_and_is_documented(name):
    assert getattr(mmload, name).__doc__


def test_the_testing_kit_needs_no_import_of_its_own():
    assert run_script("import mmload; mmload.testing.s3_server").returncode == 0


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(mmload, "Picture")


def test_importing_and_running_a_pipeline_needs_no_heavy_library():
    result = run_script("import sys, mmload; list(mmload.Pipeline([1])); print(*sys.modules)")
    assert HEAVY & set(result.stdout.split()) == set()
    assert result.returncode == 0


def test_the_demo_needs_no_extra_and_names_those_that_it_lacks():
    script = """
        import sys
        sys.modules.update(dict.fromkeys(sys.argv[1:]))
        from mmload.cli import app
        app(["demo"])
    """
    result = run_script(script, *OPTIONAL)
    assert result.returncode == 0, result.stderr
    assert "uint8 (8, 3, 224, 224)" in result.stdout
    assert "caption" in result.stdout
    assert 'pip install ".[video,audio]"' in result.stdout
