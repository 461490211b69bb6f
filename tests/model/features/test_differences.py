"""Small differences that separate two entities, and large ones that do not, with no labels."""

import random

import numpy as np
import pytest

from battleship.linkage.pairs import NO_PAIRS
from battleship.linkage.records import Labels, Table
from battleship.model.linker import Linker
from battleship.model.serialization import portable
from tests.support.linkage import build_table
from tests.support.names import draw_word, generate_names, write_in_hebrew

NO_LABELS = Labels(NO_PAIRS, np.empty(0, np.bool_))
ROW_COUNT, MATCH_COUNT = 120, 80
GIVEN_NAMES = ["ann", "mark", "laura", "peter", "susan", "henry", "alice", "george", "emma", "paul"]


def draw_company(rng):
    return f"{draw_word(rng)} {rng.choice(['Foods', 'Optics', 'Marine'])} Ltd", rng.choice("NESW")


def draw_address(rng):
    street = f"{rng.randint(1, 99)} {draw_word(rng)} {rng.choice(['Road', 'Lane', 'Street'])}"
    return street, f"AB{rng.randint(1, 20)} {rng.randint(1, 9)}{draw_word(rng)[:2]}"


def draw_product(rng):
    name = f"{draw_word(rng)} {rng.choice(['Juice', 'Soap', 'Tea'])} {rng.choice([250, 500])}ml"
    return name, f"{rng.uniform(1, 9):.2f}"


def draw_person(rng):
    born = f"{rng.randint(1940, 2000)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
    return rng.choice(GIVEN_NAMES), draw_word(rng), born, *draw_address(rng)


def draw_place(rng):
    return draw_word(rng), f"{rng.uniform(-50, 60):.4f}", f"{rng.uniform(-120, 120):.4f}"


def score_extra_pair(draw_row, left, right):
    """Link two tables of ordinary rows that end with `left` and `right`, and score that pair."""
    rng = random.Random(0)
    rows = [draw_row(rng) for _ in range(2 * ROW_COUNT - MATCH_COUNT)]
    names = [f"column {letter}" for letter in "abcde"[: len(left)]]
    first, second = [*rows[:ROW_COUNT], left], [*rows[:MATCH_COUNT], *rows[ROW_COUNT:], right]
    model = Linker([build_table(names, first), build_table(names, second)]).train(NO_LABELS)
    return model.score(np.array([[ROW_COUNT, 2 * ROW_COUNT + 1]]))[0]


@pytest.mark.parametrize(
    ("draw_row", "left", "right"),
    [
        (draw_address, ("Apt 4, 7 Elm Road", "AB1 2CD"), ("APT 5 7 ELM RD", "AB1 2CD")),
        (draw_address, ("7a Elm Road", "AB1 2CD"), ("7b Elm Road", "AB1 2CD")),
        (draw_company, ("Vela Credit Fund IV LP", "N"), ("Vela Credit Fund VI LP", "N")),
        (draw_company, ("Vela Trust 2019-1", "N"), ("Vela Trust 2019-2", "N")),
        (
            draw_company,
            ("Vela Société à responsabilité limitée", "N"),
            ("Orsa Société à responsabilité limitée", "N"),
        ),
        (draw_product, ("Vela Photo Editor 2.0", "3.10"), ("Vela Photo Editor 20", "3.10")),
        (draw_product, ("Vela Tea 20 count", "3.10"), ("Vela Tea 80 ct", "3.60")),
        (draw_product, ("Vela Juice 1.5 L", "3.10"), ("Vela Juice 500ml", "2.90")),
        (
            draw_place,
            ("Springfield", "39.7990", "-89.6440"),
            ("Springfield", "-43.3369", "71.9261"),
        ),
    ],
)
def test_a_small_difference_separates_two_entities(draw_row, left, right):
    assert score_extra_pair(draw_row, left, right) < 0.5


@pytest.mark.parametrize(
    ("draw_row", "left", "right"),
    [
        (draw_company, ("Vela Société Anonyme", "N"), ("VELA S.A.", "N")),
        (draw_company, ("Vela Management Holdings", "N"), ("VELA MGMT HLDGS", "N")),
        (draw_company, ("Vela Credit Fund IV LP", "N"), ("Vela Credit Fund 4, L.P.", "N")),
        (draw_product, ("Vela Photo Editor 6.0", "3.10"), ("Vela Photo Editor v6", "3.20")),
        (draw_product, ("Vela Steel Kettles", "3.10"), ("Vela Steel Ketle", "3.20")),
        (draw_product, ("Vela Juice 4 x 0.75 L", "3.10"), ("Vela Juice 750ml 4-pack", "3.20")),
        (
            draw_person,
            ("ann", "velasquez", "1980-03-11", "7 Elm Road", "AB1 2CD"),
            ("ann", "velasquez", "1980-11-03", "", ""),
        ),
        (
            draw_person,
            ("william", "velasquez", "1980-03-11", "", ""),
            ("bill", "velasquez", "1980-03-11", "", ""),
        ),
        (
            draw_person,
            ("ann", "velasquez", "1980-03-11", "17 Elm Road", "AB1 2CD"),
            ("ann", "velasquez", "1980-03-11", "71 Elm Road", "AB1 2CD"),
        ),
        (draw_place, ("Greenwich", "51.4800", "0.0010"), ("Greenwich", "51.4779", "-0.0015")),
        (draw_place, ("Greenwich", "51.4800", "-3.1010"), ("Greenwich", "0.0", "0.0")),
    ],
)
def test_a_large_difference_does_not_separate_one_entity(draw_row, left, right):
    assert score_extra_pair(draw_row, left, right) > 0.5


def test_only_another_given_name_is_a_given_name_conflict():
    rng = random.Random(0)
    names = [("robert", "lee"), ("karen", "lee"), ("bob", "lee"), ("robret", "lee")]
    names += [("lee", "robert"), ("robert", "kim")]
    rows = [(*name, "1980-03-11", "7 Elm Road", "AB1 2CD") for name in names]
    table = build_table("abcde", rows + [draw_person(rng) for _ in range(ROW_COUNT)])
    pairs = np.array([(0, other) for other in range(1, len(names))])

    record_group = Linker([table], pairs=pairs)._candidate_set.candidates.features.groups[0]

    assert record_group.get_column("given name conflict").tolist() == [1, 0, 0, 0, 0]


def get_matches(linker):
    return set(map(tuple, linker.train(NO_LABELS).resolve(NO_LABELS).matches.pairs.tolist()))


def assert_export_keeps_scores(linker, first, second):
    model = linker.train(NO_LABELS)
    scorer = portable.PortableModel.load(portable.export_model(model, 1, [], {})).scorer
    expected = model.score_records(first, second, (0, 1))
    np.testing.assert_allclose(scorer.score_records(first, second, (0, 1)), expected, atol=1e-6)
    alone = scorer.score_records(first.take([3]), second.take([3]), (0, 1))
    np.testing.assert_allclose(alone, expected[3], atol=1e-6)


@pytest.mark.parametrize("order", [1, -1])
def test_columns_that_the_other_table_holds_in_one_are_joined(order):
    rng = random.Random(0)
    people = [(*draw_person(rng), draw_word(rng)) for _ in range(2 * ROW_COUNT - MATCH_COUNT)]
    whole = build_table(
        ["full_name", "born", "address"],
        [(f"{p[0]} {p[1]}", p[2], f"{p[3]}, {p[5]} {p[4]}") for p in people[:ROW_COUNT]],
    )
    split = build_table(
        ["last", "first", "born", "zip", "town", "street", "house", "colour"],
        [
            (p[1], p[0], p[2], p[4], p[5], *p[3].split(" ", 1)[::-1], rng.choice(["red", "blue"]))
            for p in people[:MATCH_COUNT] + people[ROW_COUNT:]
        ],
    )
    tables = [whole, split][::order]

    linker = Linker(tables)

    joined = {field.traits.joined_columns[::order] for field in linker.fields} - {()}
    assert joined == {((), ("first", "last")), ((), ("house", "street", "town", "zip"))}
    assert get_matches(linker) == {(row, ROW_COUNT + row) for row in range(MATCH_COUNT)}
    assert_export_keeps_scores(linker, *tables)


@pytest.fixture(scope="module")
def names():
    return generate_names(2 * ROW_COUNT)


def test_names_in_another_script_are_linked_and_looked_up(names):
    matching = [" ".join(name.split()[:: -1 if row < 5 else 1]) for row, name in enumerate(names)]
    hebrew = matching[:MATCH_COUNT] + names[ROW_COUNT : 2 * ROW_COUNT - MATCH_COUNT]
    tables = [
        Table({"name": names[:ROW_COUNT]}),
        Table({"שם": [write_in_hebrew(name) for name in hebrew]}),
    ]

    linker = Linker(tables)

    assert len(get_matches(linker) ^ {(row, ROW_COUNT + row) for row in range(MATCH_COUNT)}) <= 2
    found = linker.retriever.find_candidates(tables[1].take(range(10)), 1, [0], 1, 1)
    assert found[0].tolist() == [[row, row] for row in range(10)]
    assert_export_keeps_scores(linker, *tables)


def test_two_scripts_in_one_table_are_deduplicated(names):
    hebrew = [write_in_hebrew(name) for name in names[:MATCH_COUNT]]
    matches = get_matches(Linker([Table({"name": names[:ROW_COUNT] + hebrew})]))
    assert len(matches ^ {(row, ROW_COUNT + row) for row in range(MATCH_COUNT)}) <= 2


def test_unrelated_names_in_another_script_do_not_match(names):
    hebrew = [write_in_hebrew(name) for name in names[ROW_COUNT:]]
    assert not get_matches(Linker([Table({"name": names[:ROW_COUNT]}), Table({"name": hebrew})]))
