from typer.testing import CliRunner

from mmload.cli import app


def test_demo_loads_a_folder_and_a_shard():
    result = CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    assert result.exit_code == 0
    assert result.stdout.count("uint8 (32, 3, 224, 224)") == 2
    assert result.stdout.count("One epoch: 384 samples") == 2
