import detect_objects
import pytest
import typer

from mmload.testing import make_folder
from tests.examples.reports import last_validation, losses

pytestmark = pytest.mark.slow


def test_it_learns_to_find_the_discs(capsys):
    detect_objects.main(epochs=6)
    output = capsys.readouterr().out
    assert losses(output)[-1] < losses(output)[0] / 2
    right, count = last_validation(output)
    assert count > 20 and right >= 0.7 * count


def test_a_source_without_categories_is_refused(tmp_path):
    with pytest.raises(typer.BadParameter, match="COCO"):
        detect_objects.main(str(make_folder(tmp_path, samples=1, parts=["jpg"])))
