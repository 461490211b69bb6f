import pytest

from battleship.linkage.labels.material_changes import is_material_change

RECORD = {"title": "Acme steel kettle K-200", "brand": "Acme", "price": "19.99", "ean": "4006381"}


@pytest.mark.parametrize(
    ("update", "expected"),
    [
        ({"title": "ACME Steel Kettle, K200"}, False),
        ({"title": "Acme steel kettle K 200"}, False),
        ({"title": "K-200 kettle steel Acme"}, False),
        ({"title": "Acme steal ketlte K-200"}, False),
        ({"title": "Acme steel kettle K-200 new"}, False),
        ({"price": "$24.50"}, False),
        ({"brand": "", "ean": "n/a"}, False),
        ({"title": "Acme steel kettle K-300"}, True),
        ({"title": "Acme steel toaster K-200"}, True),
        ({"title": "Zenith lamp"}, True),
        ({"brand": "Zenith"}, True),
        ({"ean": "4006382"}, True),
        (dict.fromkeys(RECORD, ""), True),
        ({"title": "", "brand": "", "ean": "", "price": "5"}, True),
    ],
    ids=str,
)
def test_only_updates_that_may_change_the_entity_are_material(update, expected):
    old, new = RECORD.values(), (RECORD | update).values()
    assert is_material_change(old, new) == is_material_change(new, old) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"), [("Jon Lee", "John Lee", False), ("王伟", "王薇", True)]
)
def test_a_typo_needs_a_long_word(old, new, expected):
    assert is_material_change([old], [new]) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("19.9", "19.90", False),
        ("25000", "25000.00", False),
        ("True", "t", False),
        ("2024-03-01", "2024-03-01T00:00:00", False),
        ("2024-03-01 00:30:00+01:00", "2024-02-29 23:30:00+00:00", False),
        ("2024-03-01", "01.03.2024", False),
        ("2024-03-01", "3/1/2024", False),
        ("2024-03-01", "45352", False),
        ("2024-03-01", "3/2/2024", True),
        ("45352", "45353", True),
        ("2024-03-01", "2024-03-02", True),
        ("12E400", "13E400", True),
    ],
)
def test_another_format_of_the_same_value_is_not_material(old, new, expected):
    assert is_material_change([old], [new]) == is_material_change([new], [old]) == expected
