import types

import numpy as np
import pytest
import torch

import mmload
from tests.making import load_all, write_tar


def column(cells, field, **options):
    return load_all([{"x": cell} for cell in cells], {"x": field}, **options)["x"]


def digits_plugin():
    def decode(data, request):
        return np.array(list(map(int, data.decode()))) * request.options.get("times", 1)

    decoder = mmload.Decoder(name="digits", modality="digits", extensions=("dig",), decode=decode)
    plugin = types.ModuleType("digits")
    plugin.mmload_decoders = mmload.hookimpl(lambda: [decoder])
    return plugin


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [([1, 2], torch.int64), ([1, 0.1], torch.float64), ([True, False], torch.bool)],
)
def test_values_that_are_numbers_stack(cells, dtype):
    torch.testing.assert_close(column(cells, mmload.Value()), torch.tensor(cells, dtype=dtype))


@pytest.mark.parametrize(
    "cells", [["a", "b"], [1, "b"], [[1], [2]], [{"a": 1}], [1, 2**63 + 1], [1, 2**70]]
)
def test_other_values_make_a_list(cells):
    values = column(cells, mmload.Value())
    assert isinstance(values, list)
    assert values == cells


def test_a_value_is_a_copy_of_its_cell():
    cell = {"boxes": [1]}
    column([cell], mmload.Value())[0]["boxes"].clear()
    assert cell == {"boxes": [1]}


def test_a_json_null_is_not_a_zero():
    assert column([b'{"a": 1}', b'{"a": null}'], mmload.Value("x:a")) == [1, None]


def test_a_value_reads_a_whole_json_file(tmp_path):
    shard = write_tar(tmp_path / "a.tar", {"0.json": '\ufeff{"a": "é"}\r\n', "0.txt": ""})
    assert load_all(shard, {"meta": mmload.Value()})["meta"] == [{"a": "é"}]


def test_broken_json_is_a_sample_error_with_the_line(tmp_path):
    shard = write_tar(tmp_path / "a.tar", {"0.json": '{"a":\n'})
    with pytest.raises(mmload.SampleError, match=r"a\.tar.*'0'.*line 2"):
        load_all(shard, {"meta": mmload.Value()})


def test_arrays_of_one_shape_stack():
    cells = [[1, 2], np.array([3, 4]), torch.tensor([5, 6])]
    assert column(cells, mmload.Array()).tolist() == [[1, 2], [3, 4], [5, 6]]


def test_arrays_of_several_shapes_make_a_list():
    assert [each.tolist() for each in column([[1], [2, 3]], mmload.Array())] == [[1], [2, 3]]


@pytest.mark.parametrize("cell", [[[1], [2, 3]], ["a"], {"a": 1}])
def test_a_cell_that_is_no_array_is_a_sample_error(cell):
    with pytest.raises(mmload.SampleError):
        column([cell], mmload.Array())


def test_bytes_are_not_decoded():
    assert column([b"", bytearray(b"\xff\n")], mmload.Bytes()) == [b"", b"\xff\n"]


def test_keys_are_a_list(tmp_path):
    shard = write_tar(tmp_path / "a.tar", {"a/1.txt": "", "b.txt": ""})
    assert load_all(shard, {"key": mmload.Key()})["key"] == ["a/1", "b"]


def test_valid_is_false_for_a_stand_in():
    dataset = mmload.Dataset([{"x": 1}, {"x": 2}])
    (batch,) = mmload.Loader(dataset, {"valid": mmload.Valid()}, batch_size=3, pad_last=True)
    torch.testing.assert_close(batch["valid"], torch.tensor([True, True, False]))


def test_a_field_stacks_what_its_decoder_makes_with_the_options():
    field = mmload.Field("digits", options={"times": 10})
    assert column([b"12", b"34"], field, plugins=[digits_plugin()]).tolist() == [[10, 20], [30, 40]]


def test_a_field_may_collate_for_itself():
    field = mmload.Field("digits", collate=torch.cat)
    assert column([b"1", b"23"], field, plugins=[digits_plugin()]).tolist() == [1, 2, 3]


def test_a_field_of_an_unknown_modality_asks_for_its_plugin():
    with pytest.raises(ValueError, match="plugins="):
        column([b"1"], mmload.Field("digits"))
