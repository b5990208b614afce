import pytest
import torch
from torchaudio.transforms import MelSpectrogram

import mmload
from tests.making import load_all
from tests.making_audio import noise, written


def spectrograms(*seconds, **options):
    rows = [{"mel": None if each is None else written(noise(each, channels=2))} for each in seconds]
    return load_all(rows, {"mel": mmload.LogMel(**options)})


@pytest.mark.parametrize("n_fft", [512, 401])
@pytest.mark.parametrize("duration", [None, 1])
def test_it_is_the_logarithm_of_torchaudios(n_fft, duration):
    options = {"n_mels": 40, "n_fft": n_fft, "hop_length": 100}
    expected = MelSpectrogram(16000, **options)(torch.from_numpy(noise(channels=2).mean(1))).log()
    found = spectrograms(1, duration=duration, **options)["mel"][0]
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("duration", "columns"), [(None, 101), (2, 201)])
def test_lengths_count_columns(duration, columns):
    batch = spectrograms(1, 0.5, 0.001, 0, None, duration=duration, optional=True)
    assert batch["mel"].shape == (5, 80, columns)
    assert batch["mel_lengths"].tolist() == [101, 51, 1, 0, 0]
    assert not batch["mel"][1, :, 51:].any()


def test_silence_is_finite():
    rows = [{"mel": written(noise() * 0)}]
    assert load_all(rows, {"mel": mmload.LogMel()})["mel"].isfinite().all()


def test_a_transform_gets_the_spectrogram():
    batch = spectrograms(0.5, duration=1, transform=torch.ones_like)
    assert (batch["mel"].shape, batch["mel"].sum()) == ((1, 80, 101), 80 * 51)


def test_it_has_one_channel():
    with pytest.raises(ValueError, match="channels=2"):
        mmload.LogMel(channels=2)


def test_the_loops_autocast_changes_nothing(threads):
    rows, fields = [{"mel": written(noise())}], {"mel": mmload.LogMel()}
    with torch.autocast("cpu"):
        found = load_all(rows, fields, threads=threads)["mel"]
        assert torch.is_autocast_enabled("cpu")
    assert torch.equal(found, load_all(rows, fields)["mel"])
