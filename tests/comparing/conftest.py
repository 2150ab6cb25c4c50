import pytest


@pytest.fixture
def nltk_data(data, monkeypatch):
    import nltk

    monkeypatch.setattr(nltk.data, "path", [*nltk.data.path, str(data / "nltk_data")])
