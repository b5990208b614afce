"""Races between mmload and its peers. Run them on Linux, from the repository's root.

    python -m benchmarks.images PHOTOS         JPEGs to augmented batches
    python -m benchmarks.large PHOTOS          12-megapixel photos
    python -m benchmarks.labels PHOTOS         boxes, masks and multi-crop
    python -m benchmarks.small PHOTOS          thumbnails and short texts
    python -m benchmarks.drop_in PHOTOS        mmload.DataLoader, on an unchanged torch dataset
    python -m benchmarks.audio                 WAV, FLAC and MP3 to 16 kHz mono
    python -m benchmarks.video PHOTOS          random clips of H.264
    python -m benchmarks.remote PHOTOS         HTTP, S3 and the caches
    python -m benchmarks.gpu PHOTOS            batches on a GPU, alone and under training
    python -m benchmarks.tuning PHOTOS         automatic concurrency against hand-set values
    python -m benchmarks.gil_held PHOTOS       how long the GIL is held for each image
    python -m benchmarks.free_threaded PHOTOS  free-threaded Python, with the GIL on and off
    python -m benchmarks.scale                 a million samples, and ten thousand shards
    python -m benchmarks.soak                  15 minutes of faults and resumes
    python -m benchmarks.order                 resuming, huge datasets and shuffle quality
    python -m benchmarks.pipeline              the scheduler's own overhead

`--tiny` only checks that a command runs, as `--device cpu` does for `gpu`. .ci/benchmarks runs all
of them so.

`harness` runs and reports any race; its docstring says how to add one.
"""
