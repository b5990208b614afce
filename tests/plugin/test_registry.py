"""Finding plugins, and checking them."""

import importlib
import pickle
import sys
import types

import pytest

import mmload
from tests.making import load_all, write_files

SHOUTING = """
import mmload

@mmload.hookimpl
def mmload_decoders():
    shout = lambda data: bytes(data).decode().upper()
    return [mmload.Decoder(name="shout", modality="text", extensions=["txt"], decode=shout)]
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder on `sys.path` that holds the module `shouting`."""
    monkeypatch.syspath_prepend(write_files(tmp_path / "site", {"shouting.py": SHOUTING}))
    yield tmp_path / "site"
    sys.modules.pop("shouting", None)


def install(site, module):
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n",
        "entry_points.txt": f"[mmload]\n{module} = {module}\n",
    }
    write_files(site / f"{module}-1.dist-info", files)
    importlib.invalidate_caches()


@pytest.fixture
def data(tmp_path):
    return write_files(tmp_path / "data", {"a.txt": "hello"})


def text_of(source):
    return load_all(source, {"txt": mmload.Text()})["txt"][0]


def test_an_entry_point_is_found(site, data):
    install(site, "shouting")
    assert text_of(data) == "HELLO"


def test_a_plugin_that_fails_to_import_is_named_and_breaks_no_other(site, data):
    install(write_files(site, {"broken.py": "raise ImportError('no library')"}), "broken")
    install(site, "shouting")
    with pytest.warns(UserWarning, match=r"'broken'.*no library"):
        assert text_of(data) == "HELLO"


def test_a_given_plugin_serves_its_own_data_set_only(site, data):
    dataset = mmload.Dataset(data, plugins=[importlib.import_module("shouting")])
    assert (text_of(dataset), text_of(data)) == ("HELLO", "hello")


def test_a_data_set_with_a_plugin_module_pickles(site, data):
    dataset = mmload.Dataset(data, plugins=[importlib.import_module("shouting")])
    assert text_of(pickle.loads(pickle.dumps(dataset))) == "HELLO"


def hook(name, returned):
    return types.SimpleNamespace(**{name: mmload.hookimpl(lambda: returned)})


def adapter(schemes, *methods):
    return type("Some", (mmload.Adapter,), {"schemes": schemes} | dict.fromkeys(methods, print))


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        (types, "must be a list"),
        ("shouting", "must be a list"),
        ([types], "'types' has no function marked"),
        ([hook("mmload_decoder", [])], "The hooks are: mmload_decoders"),
        ([hook("mmload_decoders", [print])], "must return a list of Decoder"),
        ([hook("mmload_adapters", [adapter(["mem"], "stat")])], "stat, list, and read or stream"),
        ([hook("mmload_adapters", [adapter("mem", "stat", "list", "read", "stream")])], "tuple"),
    ],
)
def test_a_mistake_in_a_given_plugin_is_reported_at_once(plugins, message):
    with pytest.raises(TypeError, match=message):
        mmload.Dataset([{}], plugins=plugins)
