"""Settings for the tests and for the examples in docstrings and docs."""

import polars as pl
import pytest
from hypothesis import HealthCheck, settings

import polars_nmae as pn

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=6,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=400)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add the slow tests and generated cases")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --full")
    if config.getoption("full") and not config.getoption("hypothesis_profile"):
        settings.register_profile("full", settings.get_profile("seeded"), max_examples=30)
        settings.load_profile("full")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("full"):
        pytest.skip("it is slow; pass --full to run it")


@pytest.fixture
def like_a_checkout(request, tmp_path, monkeypatch):
    """A scratch folder in which the manual's relative paths work."""
    (tmp_path / "docs").symlink_to(request.config.rootpath / "docs")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _examples(request, doctest_namespace):
    """Docstrings may assume the two imports; pages of the manual must make their own."""
    doctest_namespace.clear()
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("like_a_checkout")
    if request.node.path.suffix != ".md":
        doctest_namespace.update(pl=pl, pn=pn)
    with pl.Config(restore_defaults=True):
        yield
