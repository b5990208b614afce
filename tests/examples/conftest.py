import pytest
import torch


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Keep torch off the other cores: its threads spin, and tests run side by side."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
