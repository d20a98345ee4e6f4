import pytest


@pytest.fixture
def stage():
    """`scripted` supplies it."""
