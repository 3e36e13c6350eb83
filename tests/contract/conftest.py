import pytest

from byzmesh.core.plugins import registry, store, trust


@pytest.fixture
def become(tmp_path_factory, monkeypatch):
    """Makes this process as good as a new one of the user with this name."""
    homes = tmp_path_factory.mktemp("homes")

    def become(name):
        monkeypatch.setenv("XDG_CACHE_HOME", str(homes / name))
        monkeypatch.setenv(trust.ALLOWED, "")
        monkeypatch.setattr(store, "_codes", {})
        registry._plugin.cache_clear()
        return homes / name

    yield become
    registry._plugin.cache_clear()
