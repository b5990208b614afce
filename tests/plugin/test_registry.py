"""Finding plugins, and checking them."""

import importlib.util
import pickle
import sys
import types

import cloudpickle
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


def test_a_module_that_was_loaded_by_its_path_reaches_another_process(tmp_path, data, monkeypatch):
    path = write_files(tmp_path, {"by_path.py": SHOUTING}) / "by_path.py"
    spec = importlib.util.spec_from_file_location("by_path", path)
    module = importlib.util.module_from_spec(spec)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "by_path", module)
        spec.loader.exec_module(module)
        sent = cloudpickle.dumps(mmload.Dataset(data, plugins=[module]))
    assert text_of(pickle.loads(sent)) == "HELLO"


def hook(name, returned):
    return types.SimpleNamespace(**{name: mmload.hookimpl(lambda: returned)})


def adapter(schemes, *methods):
    return type("Some", (mmload.Adapter,), {"schemes": schemes} | dict.fromkeys(methods, print))


WHOLE = adapter(["mem"], "stat", "list", "read")
DECODER = mmload.Decoder(name="some", modality="text", decode=bytes.decode)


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
        ([hook("mmload_adapters", [adapter(["mem://"], "stat", "list", "read")])], "for gs://"),
        ([hook("mmload_adapters", [WHOLE("mem", {})])], "not an instance"),
        ([hook("mmload_adapters", [type("Disk", (WHOLE,), {"blocking": True})])], "read_blocking"),
        ([hook("mmload_decoders", DECODER)], "Put brackets"),
        ([types.SimpleNamespace(mmload_decoders=lambda: [DECODER])], "mark mmload_decoders with"),
        ([type("Mine", (), {"mmload_decoders": lambda self: []})], "Pass an instance"),
        (["shouting"], "Import it"),
        ([DECODER], "'some' itself. Return it from a hook"),
        ([WHOLE], "'Some' itself. Return it from a hook"),
    ],
)
def test_a_mistake_in_a_given_plugin_is_reported_at_once(plugins, message):
    with pytest.raises(TypeError, match=message):
        mmload.Dataset([{}], plugins=plugins)
