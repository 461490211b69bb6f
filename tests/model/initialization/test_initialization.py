"""Results without labels, on tables for which the fixed prior alone is wrong."""

import random
import string

import numpy as np
import pytest

from battleship.benchmarks.people import Person, generate_records
from battleship.linkage.options.decision import Band, DecisionOptions
from battleship.linkage.pairs import enumerate_group_pairs
from battleship.linkage.records import Table
from battleship.model.initialization.agreement import Level
from battleship.model.initialization.mixture import fit_mixture
from battleship.model.linker import Linker
from battleship.model.serialization.warm_start import extract_warm_start_weights
from tests.support.linkage import build_table

GIVEN_NAMES = (  # noqa: SIM905
    "james mary robert linda david susan thomas karen charles nancy daniel helen paul ruth "
    "george laura edward sarah brian emily"
).split()


def draw_words(rng, count):
    return ["".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(count)]


def find_matches(linker, labels):
    return set(map(tuple, linker.train(labels).resolve(labels).matches.pairs.tolist()))


def compute_f1(predicted, expected):
    return 2 * len(predicted & expected) / (len(predicted) + len(expected))


def build_people(count):
    """Return a table of households with duplicates, and its true pairs."""
    entities, people = zip(*generate_records(count), strict=True)
    pairs = enumerate_group_pairs(np.array(entities))
    return build_table(Person._fields, people), set(map(tuple, pairs.tolist()))


def test_relatives_are_separated_from_duplicates(labels):
    table, expected = build_people(2000)
    assert compute_f1(find_matches(Linker([table]), labels()), expected) > 0.92


def draw_date(rng):
    return f"{rng.randint(2012, 2022)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"


def test_a_date_that_differs_between_all_duplicates_does_not_hide_them(labels):
    rng = random.Random(0)
    cities = draw_words(rng, 15)
    people = [(f"{rng.choice(GIVEN_NAMES)} {w}", rng.choice(cities)) for w in draw_words(rng, 300)]
    people += [(name[:-3] + name[-2:], city) for name, city in people[:75]]
    table = build_table(("name", "city", "joined"), [(*row, draw_date(rng)) for row in people])
    assert find_matches(Linker([table]), labels()) == {(row, 300 + row) for row in range(75)}


def test_recent_birth_dates_still_separate_namesakes(labels):
    rng = random.Random(0)
    surnames, cities = draw_words(rng, 60), draw_words(rng, 15)
    rows = [
        (f"{rng.choice(GIVEN_NAMES)} {rng.choice(surnames)}", rng.choice(cities), draw_date(rng))
        for _ in range(600)
    ]
    namesake_count = len(rows) - len({name for name, _, _ in rows})
    matches = find_matches(Linker([build_table(("name", "city", "born"), rows)]), labels())
    assert len(matches) < 0.2 * namesake_count


def test_a_long_column_does_not_hide_equal_names(labels):
    rng = random.Random(0)
    names = [" ".join(draw_words(rng, 3)) for _ in range(150)]
    rows = [(name, " ".join(draw_words(rng, 40))) for name in names + names[:50]]
    predicted = find_matches(Linker([build_table(("name", "notes"), rows)]), labels())
    assert compute_f1(predicted, {(row, 150 + row) for row in range(50)}) > 0.9


@pytest.mark.parametrize("has_matches", [True, False])
def test_titles_are_linked_to_long_texts_only_if_these_contain_them(labels, has_matches):
    rng = random.Random(0)
    vocabulary = draw_words(rng, 1500)
    titles = [rng.sample(vocabulary, 6) for _ in range(400)]
    quoted = titles[:200] if has_matches else titles[200:]
    texts = [rng.sample(title, rng.randint(4, 6)) + rng.sample(vocabulary, 30) for title in quoted]
    tables = [Table({"text": [" ".join(row) for row in rows]}) for rows in (titles[:200], texts)]
    predicted = find_matches(Linker(tables), labels())
    if has_matches:
        assert compute_f1(predicted, {(row, 200 + row) for row in range(200)}) > 0.9
    else:
        assert not predicted


@pytest.mark.parametrize("shared_count", [0, 10])
def test_tables_with_little_overlap_get_no_false_matches(labels, shared_count):
    rng = random.Random(0)
    surnames, streets, cities = (draw_words(rng, count) for count in (150, 25, 12))
    rows = [
        (
            rng.choice(GIVEN_NAMES),
            rng.choice(surnames),
            f"{rng.randint(1940, 2000)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
            f"{rng.randint(1, 999)} {rng.choice(streets)} {rng.choice(['road', 'lane', 'drive'])}",
            rng.choice(cities),
            f"{rng.choice([202, 312, 415, 503, 617])}-555-{rng.randrange(10000):04}",
        )
        for _ in range(270)
    ]
    columns = "first", "last", "born", "street", "city", "phone"
    tables = [build_table(columns, part) for part in (rows[:135], rows[:shared_count] + rows[135:])]
    expected = {(row, 135 + row) for row in range(shared_count)}
    assert find_matches(Linker(tables), labels()) == expected


@pytest.mark.parametrize("is_linking", [False, True])
def test_different_given_names_stay_in_the_review_band_until_labeled(people, labels, is_linking):
    rows = [
        (GIVEN_NAMES[row % 20], name.split()[0], street, city, f"555-{row * 7919 % 10000:04}")
        for row, (name, street, city) in enumerate(people.generate(200))
    ]
    duplicates = [(*row[:2], row[2].replace("road", "rd"), *row[3:]) for row in rows[10:60]]
    twins = [(GIVEN_NAMES[row + 10], *rows[row][1:]) for row in range(10)]
    columns = "first", "last", "street", "city", "phone"
    parts = [rows, twins + duplicates] if is_linking else [rows + twins + duplicates]
    tables = [build_table(columns, part) for part in parts]
    linker = Linker(tables)
    twin_pairs = [(row, 200 + row) for row in range(10)]

    def get_bands(model, pairs):
        return {DecisionOptions().get_band(score) for score in model.score(np.array(pairs))}

    model = linker.load_model(linker.train(labels()).save())
    assert get_bands(model, twin_pairs) == {Band.REVIEW}
    assert get_bands(model, [(row, 200 + row) for row in range(10, 60)]) == {Band.ACCEPT}
    explained = model.explain(np.array(twin_pairs)).log_odds
    assert 1 / (1 + np.exp(-explained)) == pytest.approx(model.score(np.array(twin_pairs)))
    confirmed = linker.train(labels(dict.fromkeys(twin_pairs[:5], True)))
    assert get_bands(confirmed, twin_pairs[5:]) == {Band.ACCEPT}

    def start_from(source):
        scorer = source.pair_scorer
        weights = extract_warm_start_weights(scorer.matcher, scorer.corpus, scorer.temperature)
        return Linker(tables, warm_start=weights).train(labels())

    assert get_bands(start_from(model), twin_pairs) == {Band.REVIEW}
    assert get_bands(start_from(confirmed), twin_pairs) == {Band.ACCEPT}


@pytest.mark.parametrize("is_linking", [False, True])
def test_twins_and_relatives_are_not_accepted_in_a_table_of_a_few_rows(labels, is_linking):
    rows = [
        ("Anna", "Whitlock", "1990-04-12", "14 Alder Road", "Leeds", "0113 496 0123"),
        ("Peter", "Marsh", "1961-09-30", "7 Quay Street", "Bristol", "0117 496 0871"),
        ("Laura", "Okafor", "1978-01-22", "220 High Street", "Bath", "01225 496 112"),
        ("George", "Lindqvist", "1985-12-03", "3 Mill Lane", "York", "01904 496 440"),
    ]
    others = [
        ("Emma", *rows[0][1:]),
        ("Susan", "Marsh", "1964-03-11", *rows[1][3:]),
        (*rows[2][:3], "220 High St", *rows[2][4:]),
        (*rows[3][:2], "2012-07-25", *rows[3][3:]),
    ]
    columns = "first", "last", "born", "street", "city", "phone"
    parts = [rows, others] if is_linking else [rows + others]
    model = Linker([build_table(columns, part) for part in parts]).train(labels())
    twin, relative, duplicate, namesake = model.score(np.array([(0, 4), (1, 5), (2, 6), (3, 7)]))
    assert DecisionOptions().get_band(twin) == Band.REVIEW
    assert relative < 0.5
    assert DecisionOptions().get_band(namesake) != Band.ACCEPT
    assert DecisionOptions().get_band(duplicate) == Band.ACCEPT


@pytest.mark.parametrize(
    ("template", "suffix", "is_linking"),
    [
        ("{} Growth Fund", "II", False),
        ("{} Growth Fund", "2", True),
        ("John {}", "Jr", False),
        ("{} Phone 13 Pro", "Max", True),
    ],
)
def test_a_designator_on_one_side_stays_in_the_review_band_until_labeled(
    labels, template, suffix, is_linking
):
    rng = random.Random(0)
    cities = draw_words(rng, 10)
    rows = [(template.format(word), rng.choice(cities)) for word in draw_words(rng, 100)]
    others = [(f"{name} {suffix}", city) for name, city in rows[:10]]
    others += [(name[:-2] + name[-1], city) for name, city in rows[10:40]]
    parts = [rows, others] if is_linking else [rows + others]
    tables = [build_table(("name", "city"), part) for part in parts]
    linker, pairs = Linker(tables), [(row, 100 + row) for row in range(10)]

    def get_bands(model):
        return {DecisionOptions().get_band(score) for score in model.score(np.array(pairs[5:]))}

    def start_from(source):
        scorer = source.pair_scorer
        weights = extract_warm_start_weights(scorer.matcher, scorer.corpus, scorer.temperature)
        return Linker(tables, warm_start=weights).train(labels())

    model = linker.load_model(linker.train(labels()).save())
    assert get_bands(model) == get_bands(start_from(model)) == {Band.REVIEW}
    explained = model.explain(np.array(pairs)).log_odds
    assert 1 / (1 + np.exp(-explained)) == pytest.approx(model.score(np.array(pairs)))
    confirmed = linker.train(labels(dict.fromkeys(pairs[:5], True)))
    assert get_bands(confirmed) == get_bands(start_from(confirmed)) == {Band.ACCEPT}


@pytest.mark.parametrize("seed", range(3))
def test_the_mixture_separates_patterns_and_leaves_chance_pairs_out(seed):
    rng = np.random.default_rng(seed)
    patterns = np.array([[1, 1, 1, 1, 1, 1], [0, 0, 0, 1, 1, 1], [1, 0, 0, 0, 0, 0]])
    pattern_of = rng.integers(3, size=900)
    agrees = patterns[pattern_of] != (rng.random((900, 6)) < 0.01)
    levels = np.where(agrees, Level.EQUAL, Level.DIFFERENT)
    memberships = fit_mixture(levels, np.ones(900), np.where(pattern_of == 2, 15.0, -15.0))
    matches, relatives, chance = (memberships[pattern_of == n].mean(axis=0) for n in range(3))
    assert np.minimum(matches, relatives).sum() < 0.05
    assert [matches.sum(), relatives.sum(), chance.sum()] == pytest.approx([1, 1, 0], abs=0.01)
