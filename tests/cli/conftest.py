import json
from typing import NamedTuple

import pytest

from mmload.cli import main
from tests.making import jpeg, write_files


class Ending(NamedTuple):
    code: int | str
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run the command in the test's folder. For a mistake, the code is the message."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["mmload", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Ending(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def pets(tmp_path):
    """Class folders whose names have dots, with a caption for one of the six pictures."""
    files = {f"{pet}s/{pet}.{n}.jpg": jpeg(n) for pet in ("cat", "dog") for n in range(3)}
    return write_files(tmp_path / "pets", files | {"cats/cat.0.txt": "a cat"})


@pytest.fixture
def manifest(tmp_path):
    rows = "path,caption,label,weight\na.jpg,a cat,cat,1.5\nb.jpg,see b.jpg,dog,2\na.jpg,7,cat,\n"
    files = {"train.csv": rows, "a.jpg": jpeg(1), "b.jpg": jpeg(2)}
    return write_files(tmp_path / "rows", files) / "train.csv"
