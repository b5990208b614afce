"""Every sample is delivered, or raised, or counted."""

import pytest

import mmload
from tests.making import jpeg, load_all, write_files

MARKED = {"valid": mmload.Valid()}
forgiving = pytest.mark.parametrize("on_error", ["skip", "replace"])


def valid_numbers(loader):
    return [batch["n"][batch["valid"]].tolist() for batch in loader]


def test_the_first_bad_sample_is_raised_after_the_batches_before_it(numbers, threads):
    batches = iter(numbers(20, bad={5, 7, 9}, batch_size=4, threads=threads))
    assert next(batches)["n"].tolist() == [0, 1, 2, 3]
    with pytest.raises(mmload.SampleError) as caught:
        next(batches)
    assert (caught.value.key, caught.value.field) == ("5", "n")


def test_a_corrupt_file_is_raised_with_its_place(tmp_path):
    write_files(tmp_path, {"a.jpg": jpeg(), "b.jpg": jpeg()[:700]})
    with pytest.raises(mmload.SampleError) as caught:
        load_all(tmp_path, {"image": mmload.Image(size=8)})
    assert caught.value.url == str(tmp_path / "b.jpg")


def test_skip_shortens_the_batch(numbers, threads):
    loader = numbers(6, bad={1}, batch_size=3, on_error="skip", threads=threads)
    assert [batch["n"].tolist() for batch in loader] == [[0, 2], [3, 4, 5]]


def test_replace_keeps_the_batch_full_and_the_other_rows_in_place(numbers, threads):
    loader = numbers(6, bad={1}, fields=MARKED, batch_size=3, on_error="replace", threads=threads)
    first, _ = loader
    assert first["valid"].tolist() == [True, False, True]
    assert first["n"][::2].tolist() == [0, 2]


@forgiving
def test_pixels_stay_with_their_keys(tmp_path, on_error):
    write_files(tmp_path, {f"{number}.jpg": jpeg(number) for number in range(5)})
    fields = {"image": mmload.Image(size=8), "key": mmload.Key(), **MARKED}
    clean = load_all(tmp_path, fields)["image"]
    write_files(tmp_path, {"1.jpg": jpeg()[:700]})
    batch = load_all(tmp_path, fields, on_error=on_error)
    assert batch["image"].equal(clean[[int(key) for key in batch["key"]]])


@forgiving
def test_failures_are_logged_and_counted_with_their_batch(numbers, on_error, caplog):
    loader = numbers(6, bad={2, 5}, fields=MARKED, batch_size=2, on_error=on_error)
    assert [(loader.stats().skipped, len(caplog.records)) for _ in loader] == [
        (0, 0),
        (1, 1),
        (2, 2),
    ]
    assert "sample '2'" in caplog.messages[0]
    assert loader.stats().samples == 4


def test_a_batch_that_would_be_empty_holds_one_stand_in(numbers, threads):
    loader = numbers(4, bad={0, 1}, fields=MARKED, batch_size=2, on_error="skip", threads=threads)
    assert [batch["valid"].tolist() for batch in loader] == [[False], [True, True]]


@forgiving
def test_a_bad_sample_in_a_padded_batch_counts_once(numbers, on_error):
    loader = numbers(5, bad={4}, fields=MARKED, batch_size=4, pad_last=True, on_error=on_error)
    assert [len(batch["n"]) for batch in loader] == [4, 4]
    assert loader.stats().skipped == 1


@forgiving
def test_an_epoch_with_no_good_sample_raises(numbers, on_error, threads):
    loader = numbers(3, bad=range(3), on_error=on_error, max_error_rate=1, threads=threads)
    with pytest.raises(mmload.SampleError, match="No good sample"):
        list(loader)


@forgiving
def test_one_good_sample_is_enough_where_any_rate_is_allowed(numbers, on_error):
    options = {"batch_size": 2, "on_error": on_error, "max_error_rate": 1}
    assert valid_numbers(numbers(4, bad=range(3), fields=MARKED, **options)) == [[], [3]]


@forgiving
def test_errors_far_past_the_rate_raise(numbers, on_error):
    loader = numbers(100, bad=range(28), fields=MARKED, batch_size=20, on_error=on_error)
    with pytest.raises(mmload.SampleError, match=r"28 of 100 .* max_error_rate=0\.1"):
        list(loader)


@pytest.mark.parametrize(("count", "bad", "rate"), [(1000, 149, 0.1), (100, 1, 0), (100, 74, 0.5)])
def test_the_fewest_errors_that_chance_cannot_explain_raise(numbers, count, bad, rate):
    options = {"batch_size": count, "on_error": "skip", "max_error_rate": rate}
    assert len(list(numbers(count, bad=range(bad - 1), **options))) == 1
    with pytest.raises(mmload.SampleError, match="max_error_rate"):
        list(numbers(count, bad=range(bad), **options))


@pytest.mark.parametrize(("count", "bad"), [(100, 27), (99, 30)])
def test_errors_by_bad_luck_or_before_100_samples_pass(numbers, count, bad):
    loader = numbers(count, bad=range(bad), batch_size=50, on_error="skip")
    assert sum(len(batch["n"]) for batch in loader) == count - bad


def test_a_transform_may_reject_a_sample(numbers):
    def only_even(sample):
        if sample["n"] % 2:
            raise mmload.SampleError("it is odd.")
        return sample

    (batch,) = numbers(4, batch_size=4, transform=only_even, on_error="skip")
    assert batch["n"].tolist() == [0, 2]


@forgiving
@pytest.mark.parametrize("hook", ["transform", "collate", "batch_transform"])
def test_a_bug_in_the_users_code_surfaces_with_the_key(numbers, on_error, hook, threads):
    def buggy(_):
        raise AssertionError

    with pytest.raises(AssertionError) as caught:
        list(numbers(3, on_error=on_error, threads=threads, **{hook: buggy}))
    (note,) = caught.value.__notes__
    assert "0" in note


def test_stop_iteration_in_a_transform_does_not_end_the_epoch(numbers, threads):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(numbers(3, transform=lambda _: next(iter(())), threads=threads))


def test_the_epoch_can_be_run_again_after_an_error(numbers):
    errors = [OSError()]

    def flaky(batch):
        if errors:
            raise errors.pop()
        return batch

    loader = numbers(3, batch_transform=flaky)
    with pytest.raises(OSError):
        list(loader)
    assert loader.epoch == 0
    assert len(list(loader)) == 3


def test_an_error_in_locating_comes_after_the_batches_before_it(tmp_path, threads):
    rows = ['{"a": "x"}'] * 250 + ['{"a": "x", "b": "y"}'] * 50
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    dataset, batches = mmload.Dataset(tmp_path / "rows.jsonl"), []
    loader = mmload.Loader(dataset, {"text": mmload.Text()}, batch_size=4, threads=threads)
    with loader, pytest.raises(mmload.DatasetError, match="several parts"):
        batches.extend(loader)
    assert len(batches) == 250 // 4
