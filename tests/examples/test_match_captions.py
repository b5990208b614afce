import math

import match_captions

from mmload.testing import make_shards
from tests.examples.reports import losses

GUESSING = math.log(32)


def test_it_learns_from_its_own_bucket(capsys):
    match_captions.main(epochs=3)
    first, _, last = losses(capsys.readouterr().out)
    assert last < first * 2 / 3 and last < GUESSING / 3


def test_it_takes_a_url(http_server, tmp_path, capsys):
    server = http_server(make_shards(tmp_path, samples=8, shards=2))
    match_captions.main(f"{server.url}/shard-{{000..001}}.tar", epochs=1, batch_size=4)
    assert len(losses(capsys.readouterr().out)) == 1
