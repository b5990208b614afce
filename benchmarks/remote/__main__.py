"""Race mmload and its peers on JPEGs behind a slow server, over HTTP and S3, and through caches.

The dataset is built in a temporary folder, and removed afterwards.
"""

import json
import multiprocessing
import os
import sys
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import harness
from benchmarks.images.build import build
from benchmarks.images.workload import SHARD_SAMPLES
from benchmarks.remote import lineup, sources
from benchmarks.remote.findings import Findings
from benchmarks.remote.observing import observations
from benchmarks.remote.server import serving
from benchmarks.remote.workload import RemoteWorkload


def parse_arguments() -> Namespace:
    """Read the command line."""
    parser = harness.argument_parser("remote", __doc__)
    parser.add_argument("photos", type=Path, help="any folder of photos")
    parser.add_argument(
        "--shards",
        type=harness.positive,
        default=4,
        help=f"the dataset's size, in shards of {SHARD_SAMPLES} images (default: %(default)s)",
    )
    parser.add_argument(
        "--latency",
        type=harness.positive,
        default=30,
        help="milliseconds before each answer (default: %(default)s)",
    )
    # A loader's lead varies by a few reads, which must be little beside the bytes counted.
    parser.set_defaults(seconds=4.0)
    return harness.parse(parser, shards=1, latency=1)


def keep_indexes(workload: RemoteWorkload) -> dict[str, float]:
    """Have mmload index the shards, and return what each scan fetched, over the JPEGs' size."""
    scans = {}
    # In another process, so that this one shares no library's pages with the trials.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        other.submit(sources.index, workload, "file").result()
        for scheme in ("http", "s3"):
            _, before = workload.meter.read()
            other.submit(sources.index, workload, scheme).result()
            scans[scheme] = (workload.meter.read()[1] - before) / workload.stored_bytes()
    return scans


def race(arguments: Namespace, workload: RemoteWorkload) -> int:
    """Run the race, report the harness's figures and then ours, and return the exit status."""
    scans = keep_indexes(workload)
    contestants = lineup.contestants(workload)
    status = harness.run(arguments, workload, contestants, lineup.targets())
    rounds = {
        each.name: seen for each in contestants if (seen := observations(workload, each.name))
    }
    findings = Findings(rounds=rounds, scans=scans, latency=workload.latency)
    findings.show()
    if arguments.json:
        document = json.loads(arguments.json.read_text()) | {"findings": findings.as_dict()}
        arguments.json.write_text(json.dumps(document, indent=2) + "\n")
    return status


def main() -> int:
    """Build and serve the workload, run the race and return the exit status."""
    arguments = parse_arguments()
    latency = arguments.latency / 1e3
    with TemporaryDirectory(prefix="mmload-remote-") as root, serving(Path(root), latency) as url:
        os.environ.update(
            MMLOAD_CACHE_DIR=os.path.join(root, "kept-index"),
            AWS_EC2_METADATA_DISABLED="true",
            no_proxy="127.0.0.1",
        )
        workload = RemoteWorkload(
            root=Path(root),
            samples=arguments.shards * SHARD_SAMPLES,
            batch_size=32,
            endpoint=url,
            latency=latency,
        )
        build(workload, arguments.photos)
        return race(arguments, workload)


if __name__ == "__main__":
    sys.exit(main())
