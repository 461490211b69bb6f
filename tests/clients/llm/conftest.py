import pytest

from tests.support.chat_server import serve_chat


@pytest.fixture
def chat(monkeypatch):
    monkeypatch.delenv("BATTLESHIP_LLM_API_KEY", raising=False)
    with serve_chat() as server:
        yield server


@pytest.fixture
def tables():
    """Two small tables. Ids contain "ID-", and the column `salary` contains "SECRET"."""
    return [
        [
            {"id": f"ID-{side}{i}", "name": f"{brand} lamp {i}", "salary": f"SECRET{i}"}
            for i, brand in enumerate(["Acme", "Borel", "Corvo", "Dynex"] * 4)
        ]
        for side in "ab"
    ]


@pytest.fixture
def session(client, tables):
    session = client.start_session(*tables, hidden=["salary"])
    yield session
    session.delete()
