"""Small imitations of well-known datasets, with their folder names, side files and litter.

Each sample has a number, which its media show: an image's grey is 20 times it, and a sound lasts
that many tenths of a second. Training samples are 1 to 4, and all others are 5 or more.
"""

import io
import json
import zipfile

import numpy as np
import pytest

from mmload.testing import make_audio
from mmload.testing.makers.image import encoded
from tests.making import write_files, write_tar

TRAIN, OTHERS = (1, 2, 3, 4), (5, 6)
WNIDS = ("n01443537", "n01629819")  # The class of sample n is n % 2.
LITTER = {".DS_Store": b"\0", "README.md": "# Data", ".gitattributes": "* filter=lfs"}


def pixels(n):
    return np.full((24, 32, 3), 20 * n, np.uint8)


def photo(n, format="JPEG"):
    return encoded(pixels(n), format)


def mask(n, dtype="uint8"):
    return encoded(np.full((24, 32), n, dtype), "PNG")


def sound(n, format="wav", sample_rate=16000):
    return make_audio(duration=n / 10, sample_rate=sample_rate, format=format)


def text(n):
    return f'"Sample, he said, is {n}'


def numbers_of(batch, name):
    """Return the numbers that a batch's images or sounds show."""
    if f"{name}_lengths" in batch:
        return [round(length / 1600) for length in batch[f"{name}_lengths"].tolist()]
    return [round(image.max().item() / 20) for image in batch[name]]


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def within(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def imagenet(home):
    files = {"LOC_synset_mapping.txt": lines(f"{wnid} fish, a fish" for wnid in WNIDS)}
    names = {n: f"train/{WNIDS[n % 2]}/{WNIDS[n % 2]}_{n}" for n in TRAIN}
    names |= {n: f"val/ILSVRC2012_val_{n:08}" for n in OTHERS}
    for n, name in names.items():
        files[f"ILSVRC/Data/CLS-LOC/{name}.JPEG"] = photo(n)
        files[f"ILSVRC/Annotations/CLS-LOC/{name}.xml"] = "<annotation/>"
    for split, numbers in [("train", TRAIN[:2]), ("val", OTHERS[::-1])]:
        rows = (f"{names[n].rpartition('/')[2]},{WNIDS[n % 2]} 1 2 9 9 " for n in numbers)
        files[f"LOC_{split}_solution.csv"] = lines(["ImageId,PredictionString", *rows])
    files["ILSVRC/Data/CLS-LOC/test/ILSVRC2012_test_00000001.JPEG"] = photo(7)
    files["ILSVRC/ImageSets/CLS-LOC/val.txt"] = "ILSVRC2012_val_00000005 1\n"
    write_files(home, files)


def tiny_imagenet(home):
    files = {"wnids.txt": lines(WNIDS), "words.txt": lines(f"{w}\tfish, a fish" for w in WNIDS)}
    for n in TRAIN:
        wnid = WNIDS[n % 2]
        files[f"train/{wnid}/images/{wnid}_{n}.JPEG"] = photo(n)
        files[f"train/{wnid}/{wnid}_boxes.txt"] = f"{wnid}_{n}.JPEG\t0\t10\t63\t58\n"
    files |= {f"val/images/val_{n}.JPEG": photo(n) for n in OTHERS}
    files["val/val_annotations.txt"] = lines(
        f"val_{n}.JPEG\t{WNIDS[n % 2]}\t0\t32\t44\t62" for n in OTHERS
    )
    files["test/images/test_0.JPEG"] = photo(7)
    write_files(home, {"tiny-imagenet-200.zip": zipped(within("tiny-imagenet-200", files))})


def coco_files():
    """Image n has a box at x = n, of the class n % 2. Image 4 has none."""
    files = {}
    for split, numbers in [("train2017", TRAIN), ("val2017", OTHERS)]:
        files |= {f"{split}/{n:012}.jpg": photo(n) for n in numbers}
        images = [
            {"license": 1, "file_name": f"{n:012}.jpg", "height": 24, "width": 32, "id": n}
            for n in numbers
        ]
        common = {"info": {"year": 2017}, "licenses": [{"id": 1}], "images": images}
        objects = [
            {"segmentation": [[1, 1, 2, 2, 1, 2]], "area": 64.0, "iscrowd": 0, "image_id": n}
            | {"bbox": [n, 4.0, 8.0, 8.0], "category_id": (1, 18)[n % 2], "id": 100 + n}
            for n in numbers[::-1]
            if n != 4
        ]
        categories = [{"id": 1, "name": "person"}, {"id": 18, "name": "dog"}]
        captions = [{"image_id": n, "id": n, "caption": text(n)} for n in numbers]
        files[f"annotations/instances_{split}.json"] = json.dumps(
            common | {"annotations": objects, "categories": categories}
        )
        files[f"annotations/captions_{split}.json"] = json.dumps(common | {"annotations": captions})
    return files


def coco(home):
    for name in ["train2017", "val2017", "annotations_trainval2017"]:
        own = {path: each for path, each in coco_files().items() if path[:5] == name[:5]}
        write_files(home, {f"{name}.zip": zipped(own)})


def yolo(home):
    """The boxes are those of `coco_files`."""
    files = {**LITTER, "LICENSE": "AGPL", "data.yaml": "nc: 2", "labels/train.cache": b"\x93NUMPY"}
    for n in TRAIN + OTHERS:
        split = "train" if n in TRAIN else "val"
        files[f"images/{split}/{n:012}.jpg"] = photo(n)
        if n != 4:
            files[f"labels/{split}/{n:012}.txt"] = f"{n % 2} {(n + 4) / 32} {1 / 3} 0.25 {1 / 3}\n"
    write_files(home / "coco8", files)


def ade20k(home):
    files = {
        "objectInfo150.txt": "Idx\tRatio\tTrain\tVal\tName\n1\t0.1576\t11664\t1172\twall\n",
        "sceneCategories.txt": lines(f"ADE_train_{n:08} airport_terminal" for n in TRAIN),
    }
    for n in TRAIN + OTHERS:
        name = f"training/ADE_train_{n:08}" if n in TRAIN else f"validation/ADE_val_{n:08}"
        files |= {f"images/{name}.jpg": photo(n), f"annotations/{name}.png": mask(n)}
    write_files(home, {"ADEChallengeData2016.zip": zipped(within("ADEChallengeData2016", files))})


def librispeech(home):
    files = {f"{name}.TXT": ";ID |SEX\n19 | F\n" for name in ["BOOKS", "CHAPTERS", "SPEAKERS"]}
    chapters = {"train-clean-100/19/198": (1, 2), "train-clean-100/103/1240": (3, 4)}
    for folder, numbers in (chapters | {"dev-clean/84/121123": OTHERS}).items():
        chapter = "-".join(folder.split("/")[1:])
        files |= {f"{folder}/{chapter}-{n:04}.flac": sound(n, "flac") for n in numbers}
        files[f"{folder}/{chapter}.trans.txt"] = lines(
            f"{chapter}-{n:04} IT'S SAMPLE {n}" for n in numbers
        )
    write_files(home / "LibriSpeech", files | {"README.TXT": "", "LICENSE.TXT": ""})


def ljspeech(home):
    files = {f"wavs/LJ001-{n:04}.wav": sound(n) for n in TRAIN}
    rows = lines(f"LJ001-{n:04}|{text(n)} (raw)|{text(n)}" for n in TRAIN)
    write_files(home / "LJSpeech-1.1", files | {"metadata.csv": rows, "README": "LJ Speech"})


def common_voice(home):
    names = {n: f"common_voice_en_{n}.mp3" for n in TRAIN + OTHERS}
    files = {f"clips/{name}": sound(n, "mp3", (32000, 48000)[n % 2]) for n, name in names.items()}
    header = "client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tgender\tlocale\tsegment"
    splits = {"train": TRAIN, "dev": [5], "test": [6], "validated": names, "other": []}
    for split, numbers in splits.items():
        rows = (f"c0ffee{n}\t{names[n]}\t{text(n)}\t2\t0\t\t\ten\t" for n in numbers)
        files[f"{split}.tsv"] = lines([header, *rows])
    files["clip_durations.tsv"] = lines(["clip\tduration[ms]", *(f"{names[n]}\t9" for n in names)])
    write_files(home / "cv-corpus-17.0-2024-03-15/en", files)


def img2dataset(home):
    for shard, numbers in enumerate([(1, 2), (3, 4)]):
        members = {}
        for n in numbers:
            row = json.dumps({"url": f"https://example.org/{n}", "status": "success"})
            parts = {"jpg": photo(n), "json": row.encode(), "txt": text(n).encode()}
            members |= {f"{shard:05}{n:04}.{name}": content for name, content in parts.items()}
        write_files(home, {f"cc3m/{shard:05}_stats.json": '{"count": 2}'})
        write_files(home, {f"cc3m/{shard:05}.parquet": parquet([{"status": "success"}])})
        write_tar(home / f"cc3m/{shard:05}.tar", members)


def hugging_face_folders(home):
    files = dict(LITTER)
    for split, numbers in [("train", TRAIN), ("test", OTHERS)]:
        files |= {f"{split}/{n:04}.png": photo(n, "PNG") for n in numbers}
        rows = (f'{n:04}.png,"Sample, {n}"' for n in numbers[::-1])
        files[f"{split}/metadata.csv"] = lines(["file_name,text", *rows])
    write_files(home / "pokemon", files)


def parquet(rows, **features):
    import pyarrow.parquet

    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    table = pyarrow.Table.from_pylist(rows, metadata=metadata)
    pyarrow.parquet.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def hugging_face_parquet(home):
    features = {"image": {"_type": "Image"}, "label": {"names": WNIDS, "_type": "ClassLabel"}}
    shards = {"train-00000-of-00002": (1, 2), "train-00001-of-00002": (3, 4)}
    for name, numbers in (shards | {"test-00000-of-00001": OTHERS}).items():
        rows = [{"image": {"bytes": photo(n), "path": f"{n}.jpg"}, "label": n % 2} for n in numbers]
        write_files(home / "beans", {**LITTER, f"data/{name}.parquet": parquet(rows, **features)})


def lmdb(home):
    store = pytest.importorskip("lmdb").open(str(home / "MJ_train"))
    with store, store.begin(write=True) as writer:
        writer.put(b"num-samples", b"4")
        for n in TRAIN:
            writer.put(b"image-%09d" % n, photo(n))
            writer.put(b"label-%09d" % n, b"word%d" % n)


def hdf5(home):
    with pytest.importorskip("h5py").File(home / "Galaxy10.h5", "w") as file:
        file["images"] = np.stack([*map(pixels, TRAIN)])
        file["ans"] = np.uint8(TRAIN) % 2


def check_pairs(batch, media, target, numbers=TRAIN):
    """Assert that a batch has just these samples, and each has its own target."""
    found = numbers_of(batch, media)
    assert sorted(found) == sorted(numbers)
    values = batch[target]
    if target == "boxes":
        labels = [each.tolist() for each in batch["boxes_labels"]]
        assert labels == [[] if n == 4 else [n % 2] for n in found]
        for n, boxes in zip(found, values, strict=True):  # The left edge, in widths of the box.
            assert n == 4 or 8 * boxes[0, 0] / (boxes[0, 2] - boxes[0, 0]) == pytest.approx(n)
    elif isinstance(values, list):
        assert [int(value.removesuffix(" (raw)")[-1]) for value in values] == found
    elif values.ndim == 1:
        assert values.tolist() == [n % 2 for n in found]
    else:
        assert values.shape[-2:] == batch[media].shape[-2:]
        assert [each.unique().tolist() for each in values] == [[n] for n in found]
