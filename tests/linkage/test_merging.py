"""Merged records: one format for each typed column, whole addresses, and names in their columns."""

from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from battleship.linkage.errors import DataError
from battleship.linkage.merging import merge_records
from battleship.linkage.merging.addresses import find_addresses
from battleship.linkage.merging.column_names import map_merged_names
from battleship.linkage.options.decision import Keep, Survivorship
from battleship.linkage.options.preparation import ColumnOptions
from battleship.linkage.records import Table


def create_table(*lines):
    header, *rows = (line.split("|") for line in lines)
    return Table(dict(zip(header, map(list, zip(*rows, strict=True)), strict=True)))


def merge(tables, cluster_of=None, rules=None, options=None, types=None):
    cluster_of = range(sum(map(len, tables))) if cluster_of is None else cluster_of
    named = {f"table{index}": table for index, table in enumerate(tables)}
    columns = merge_records(named, np.array(cluster_of), rules or {}, options or {}, types or {})
    return {column.name: (column.type, column.values.tolist()) for column in columns}


def merge_column(*columns, **arguments):
    return merge([Table({"value": values}) for values in columns], **arguments)["value"]


@pytest.mark.parametrize(
    ("columns", "column_type", "expected"),
    [
        (
            [["2001-02-03"], ["12/25/2001", "02/03/2001"]],
            "date",
            ["2001-02-03", "2001-12-25", "2001-02-03"],
        ),
        (
            [["3 Feb 1990", "N/A", "0000-00-00"], ["32908"]],
            "date",
            ["1990-02-03", "", "", "1990-02-04"],
        ),
        (
            [["2001-02-03", "2001-02-03T04:05"]],
            "timestamp",
            ["2001-02-03 00:00:00", "2001-02-03 04:05:00"],
        ),
        ([["2001-02-03T04:05+02:00"]], "utc_timestamp", ["2001-02-03 02:05:00+00:00"]),
        ([["$1,299.50", "NA"], ["1.299,00", "7,5"]], "float", ["1299.5", "", "1299", "7.5"]),
        ([["20.00", "5.00"]], "float", ["20", "5"]),
        ([["3", "-12"], ["1,200"]], "integer", ["3", "-12", "1200"]),
        ([["1999", "2004"]], "integer", ["1999", "2004"]),
        ([["52,000", "61000"]], "integer", ["52000", "61000"]),
    ],
)
def test_dates_and_numbers_get_one_format(columns, column_type, expected):
    assert merge_column(*columns) == (column_type, expected)


@pytest.mark.parametrize(
    "values",
    [
        ["007", "12", "5"],
        ["90211", "10001", "60614"],
        ["+4930901821", "+16175550101"],
        ["555 123 456", "617 555 011"],
        ["1", "2", "3", "4", "12A"],
        ["$5", "€5"],
        ["1" + "0" * 20, "10"],
        ["03/04/1990", "05/06/1991"],
        ["000-000-0000", ""],
    ],
)
def test_codes_and_ambiguous_values_stay_as_typed(values):
    assert merge_column(values) == ("string", values)


def test_clusters_or_settings_decide_the_order_of_day_and_month():
    ambiguous, expected = ["03/04/1990", "05/06/1991"], ("date", ["1990-03-04", "1991-05-06"])
    assert merge_column(["1990-03-04"], ambiguous, cluster_of=[0, 0, 2]) == expected
    options = {"value": ColumnOptions("value", "date", month_first=True)}
    assert merge_column(ambiguous, options=options) == expected
    assert merge_column(["1.10"], options={"value": ColumnOptions("value")}) == ("string", ["1.10"])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.dates(date(1901, 1, 1), date(2099, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y%m%d"]),
)
def test_a_date_is_never_changed(days, pattern):
    typed = [day.strftime(pattern) for day in days]
    assert merge_column(typed) in [("date", list(map(str, days))), ("string", typed)]


def test_an_unparsable_value_ranks_last_and_is_not_lost():
    table = Table(
        {"born": ["spring", "1990-02-03", "1991-02-30", *(f"199{n}-01-02" for n in range(5))]}
    )
    merged = merge([table], [0, 0, 2, 3, 3, 3, 3, 3])
    assert merged["born"] == ("date", ["1990-02-03", "", "1990-01-02"])
    assert merged["born_unparsed"] == ("string", ["", "1991-02-30", ""])


def merge_cluster(*lines, rules=None):
    table = create_table("a|b|c|d", *lines)
    return "|".join(value for _, [value] in merge([table], [0] * len(table), rules).values())


def test_an_address_survives_whole():
    old, new = "4 Birch Road|Leeds|LS1 4AB|", "9 Quay Street|Hull||0113 496 0001"
    assert merge_cluster(new, old) == "4 Birch Road|Leeds|LS1 4AB|0113 496 0001"
    assert merge_cluster(old, new, new) == new
    assert merge_cluster(old, new, rules={"a": Survivorship(Keep.LONGEST)}) == new
    assert merge_cluster(old, *[new.replace("||", "|00000|")] * 2) == new
    others = ["1 Elm Road|York|YO1 7HH|", "2 Ash Lane|York|YO1 9QL|"]
    assert merge_cluster(old, *others) == old


def test_records_of_the_same_address_fill_its_blanks():
    merged = merge_cluster("4 Birch Road|Leeds||", "4 Birch Rd||LS1 4AB|", "6 Birch Road|Leeds||")
    assert merged == "4 Birch Road|Leeds|LS1 4AB|"


def test_settings_group_other_columns_and_separate_an_address():
    rules = dict.fromkeys("ab", Survivorship(group="money"))
    assert merge_cluster("ten|EUR||", "nine|USD||", "eight|USD||", rules=rules) == "ten|EUR||"
    rules = {"b": Survivorship(group="alone")}
    assert (
        merge_cluster("4 Birch Road|||", "9 Quay Street|Hull||", rules=rules)
        == "4 Birch Road|Hull||"
    )


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("Ann|4 Birch Rd|Apt 2|Salem|OR|97301|503-555-0100", ["bcdef"]),
        ("Ann|Hauptstraße|7a|10115|Berlin|ann@example.org|Berlin", ["bcde"]),
        ("12|rue Cler|75007|Paris|8 Via Roma|Milano|1990-02-03", ["bcda", "ef"]),
        ("Dr Ann Lee|12 pack|Salem|OR|97301|x|y", []),
    ],
)
def test_addresses_are_found_by_their_values(row, expected):
    assert list(map("".join, find_addresses(create_table("a|b|c|d|e|f|g", row)))) == expected


PARTS = create_table(
    "p1|p2|p3|p4|p5",
    "Nkechi|Okafor|4 Birch Road|Leeds|Acme",
    "Tadeusz|Nowak|9 Quay Street|Hull|Zenith",
)
WHOLES = create_table(
    "w1|w2|w3",
    "Nkechi Okafor|4 Birch Rd, Leeds|Acme Ltd",
    "Yuki Sato|9 Quay St, Hull|Zenith Corp",
)


@pytest.mark.parametrize(
    "alignment",
    [
        [["p1", "w1"], ["p2", ""], ["p3", "w2"], ["p4", ""], ["p5", "w3"]],
        [["p1", ""], ["p2", "w1"], ["p3", ""], ["p4", "w2"], ["p5", "w3"]],
        [["p1", ""], ["p2", ""], ["p3", ""], ["p4", ""], ["p5", "w3"], ["p1", "w1"], ["p3", "w2"]],
    ],
)
def test_a_whole_is_not_merged_into_its_part(alignment):
    parts, wholes = map_merged_names([PARTS, WHOLES], alignment)
    assert list(parts.values()) == list(PARTS.columns)
    assert wholes == {"w1": "w1", "w2": "w2", "w3": "p5"}


def test_a_code_and_its_long_form_merge():
    tables = [
        create_table("a|b", "US|sold in the United States"),
        create_table("a", "United States"),
    ]
    assert map_merged_names(tables, [["a", "a"], ["b", ""]])[1] == {"a": "a"}


def test_full_names_do_not_join_given_names_of_the_same_heading():
    tables = [Table({"name": ["Mary", "John"]}), Table({"name": ["Ann Lee", "Bob Roy"]})]
    assert map_merged_names(tables, [["name", "name"]]) == [{"name": "name"}, {"name": "name_"}]


@pytest.mark.parametrize(
    ("values", "column_type", "expected", "unparsed"),
    [
        (["7", "12"], "string", ["7", "12"], None),
        (["7", "1,200"], "float", ["7", "1200"], None),
        (["", "N/A"], "date", ["", ""], None),
        (["4711", "4712"], "integer", ["4711", "4712"], None),
        (["7.0", "2.5", "12" * 10], "integer", ["7", "", ""], ["", "2.5", "12" * 10]),
        (["2001-02-03", "2001-02-03 04:05"], "date", ["2001-02-03", ""], ["", "2001-02-03 04:05"]),
        (["2001-02-03"], "utc_timestamp", ["2001-02-03 00:00:00+00:00"], None),
        (["2001-02-03 04:05+01:00"], "timestamp", ["2001-02-03 03:05:00"], None),
    ],
)
def test_a_fixed_type_holds_and_loses_no_value(values, column_type, expected, unparsed):
    columns = merge([Table({"value": values})], types={"value": column_type})
    assert columns["value"] == (column_type, expected)
    assert columns.get("value_unparsed") == (unparsed and ("string", unparsed))


def test_a_fixed_type_keeps_its_unparsed_column_and_guesses_no_month():
    types = {"value": "date", "value_unparsed": "string"}
    assert merge([Table({"value": ["2001-02-03"]})], types=types)["value_unparsed"][1] == [""]
    with pytest.raises(DataError, match="'value' cannot have the type date"):
        merge_column(["03/04/1990"], types=types)
