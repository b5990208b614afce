import decimal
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
@pytest.mark.filterwarnings("ignore:The type of field")
def test_other_values_make_a_list(cells):
    values = column(cells, mmload.Value())
    assert isinstance(values, list)
    assert values == cells


def test_a_value_is_a_copy_of_its_cell():
    cell = {"boxes": [1]}
    column([cell], mmload.Value())[0]["boxes"].clear()
    assert cell == {"boxes": [1]}


def test_a_json_null_is_not_a_zero():
    with pytest.warns(UserWarning, match="sample '1' has None"):
        assert column([b'{"a": 1}', b'{"a": null}'], mmload.Value("x:a")) == [1, None]


def batches(cells, field, **options):
    with mmload.Loader(
        mmload.Dataset([{"x": c} for c in cells]), {"x": field}, **options
    ) as loader:
        return [batch["x"] for batch in loader]


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("loader", [{}, {"transform": dict}], ids=["plain", "transformed"])
def test_a_dtype_is_that_of_every_batch(dtype, loader):
    cells = [1, 0.0, True, "False", None, np.float32(1), torch.tensor(0), decimal.Decimal(1)]
    found = batches(cells, mmload.Value(dtype=dtype, optional=True), **loader)
    expected = torch.tensor([1, 0, 1, 0, 0, 1, 0, 1], dtype=dtype)
    torch.testing.assert_close(found, list(expected.split(1)))


@pytest.mark.parametrize(
    ("cell", "dtype"),
    [
        *[(1.5, int), ("NaN", int), (2**63, int), (-1, "uint8"), (2, bool), ("maybe", bool)],
        *[(1e6, np.float16), (10**400, float), ("NA", float), ("1,5", float), ([1], float)],
    ],
    ids=lambda each: f"{each!s:.20}",
)
def test_a_value_that_does_not_fit_its_dtype_is_a_sample_error(cell, dtype):
    with pytest.raises(mmload.SampleError, match=r"sample '1', field 'x'.*dtype=") as caught:
        column([0, cell], mmload.Value(dtype=dtype))
    assert f"{cell!r:.80}" in str(caught.value)


def test_a_transform_gets_what_a_dtype_can_convert_and_may_convert_the_rest():
    field = mmload.Value(dtype=torch.int32, transform=lambda x: x[1:] if x == "$5" else 2 * x)
    torch.testing.assert_close(column(["007", "$5"], field), torch.tensor([14, 5]).int())


@pytest.mark.parametrize(
    ("cells", "size", "message"),
    [
        ([1, 2, 3, "NaN", 5, "?"], 2, "a list where sample '3' has 'NaN'"),
        (["1,200", 2, 3], 1, "a list where sample '0' has '1,200', but torch.int64"),
        ([1, 2, 3, 0.5], 2, "torch.float64 where sample '3' has 0.5"),
        ([1, 2**70], 2, f"sample '1' has {2**70}"),
    ],
)
def test_a_change_of_type_warns_once(cells, size, message, threads):
    with pytest.warns(UserWarning, match=rf"field 'x'.*{message}.*Value\(dtype=\)") as caught:
        batches(cells, mmload.Value(), batch_size=size, threads=threads)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("cells", [[1, 0.5, 0.5, 2], ["a", None, None, None], [1, None, None, 2]])
def test_a_steady_type_does_not_warn(cells):
    assert len(set(map(type, batches(cells, mmload.Value(optional=True), batch_size=2)))) == 1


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


def test_arrays_may_make_a_list_whatever_their_shapes():
    arrays = column([[1], [2]], mmload.Array(stack=False))
    torch.testing.assert_close(arrays, [torch.tensor([1]), torch.tensor([2])])
    assert isinstance(arrays, list)


def test_arrays_that_must_stack_and_cannot_are_an_error():
    with pytest.raises(mmload.DatasetError, match=r"'x'.*\(1,\), .*\(2,\).*stack=False"):
        column([[1], [2, 3]], mmload.Array(stack=True))


def test_missing_arrays_stack_too():
    found = batches([[1], None, None, None], mmload.Array(stack=True, optional=True), batch_size=2)
    assert [batch.tolist() for batch in found] == [[[1], [0]], [[], []]]


def test_an_array_takes_a_dtype():
    found = column([[1, 2], [0.1, np.inf]], mmload.Array(dtype=torch.float32))
    torch.testing.assert_close(found, torch.tensor([[1, 2], [0.1, np.inf]]), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("number", "dtype"), [(0.5, int), (np.nan, int), (-1, "uint8"), (2, bool), (1e6, "float16")]
)
def test_an_array_that_does_not_fit_its_dtype_is_a_sample_error(number, dtype):
    with pytest.raises(mmload.SampleError, match=f"{number} does not fit"):
        column([[0, number]], mmload.Array(dtype=dtype))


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
