"""`python -m fuzz READER [libFuzzer's options]` runs until a reader breaks its contract."""

import logging
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["fuzz", "mmload", "mmload_adapters"]):
    from fuzz import catalogue, index, tar

READERS = {"tar": tar, "index": index, "catalogue": catalogue}

if len(sys.argv) < 2 or sys.argv[1] not in READERS:
    sys.exit(f"Name a reader: {', '.join(READERS)}.")
reader = READERS[sys.argv[1]]
logging.disable()
corpus = Path(tempfile.mkdtemp(prefix="mmload-fuzz-"))
for number, seed in enumerate(reader.seeds()):
    (corpus / str(number)).write_bytes(seed)
options = [f"-artifact_prefix={corpus}/", "-timeout=10", "-print_final_stats=1", *sys.argv[2:]]
atheris.Setup([sys.argv[0], str(corpus), *options], reader.check)
atheris.Fuzz()
