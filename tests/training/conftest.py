import pytest

from conceptleak.nn import heads


@pytest.fixture(autouse=True, scope="module")
def _short_head_training():
    """A head's 3,000 steps would take most of these tests' time. tests/nn runs them in full."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(heads, "_STEPS", 400)
        yield
