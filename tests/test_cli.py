from typer.testing import CliRunner

from mmload.cli import app


def test_demo_loads_all_four_modalities_from_a_folder_and_a_shard():
    result = CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    assert result.exit_code == 0
    assert result.stdout.count("uint8 (8, 3, 224, 224)") == 2
    assert result.stdout.count("uint8 (8, 8, 3, 112, 112)") == 2
    assert result.stdout.count("float32 (8, 1, ") == 2
    assert result.stdout.count("One epoch: 48 samples") == 2
