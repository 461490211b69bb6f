from battleship.clients import Client
from battleship.linkage.blocking.index import InvertedIndex
from battleship.linkage.blocking.views import RECORD_VIEW
from battleship.service.matcher import linker_cache
from tests.support.waiting import wait_until


def test_a_large_session_builds_its_index_before_the_first_look_up(in_process_address, monkeypatch):
    built_views, build_index = [], InvertedIndex.__init__

    def record_build(index, corpus, positions, view):
        build_index(index, corpus, positions, view)
        built_views.append(view)

    monkeypatch.setattr(InvertedIndex, "__init__", record_build)
    monkeypatch.setattr(linker_cache, "MIN_PREBUILT_RECORDS", 30)
    with Client(in_process_address) as client:
        session = client.start_session([{"id": n, "name": f"desk lamp {n}"} for n in range(30)])
        wait_until(lambda: RECORD_VIEW in built_views)
        built_views.clear()
        assert session.look_up({"name": "desk lamp 17"})[0].id == "17"
    assert built_views == []
