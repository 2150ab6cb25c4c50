import pytest

from ilk.text.normalization import normalize, without_template


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I can't, and I won't", "I can not, and I will not"),
        ("it DOESN\u2019T work, dont wait", "it DOES not work, do not wait"),
        ("we cannot; we're out and I've paid", "we can not; we are out and I have paid"),
        ("an important account, the font's point", "an important account, the font's point"),
        ("le colis dont je parle", "le colis dont je parle"),
        ("that is 👎🏿👎🏿!", "that is  thumbs down !"),
        ("\u0645\u06cc\u200c\u062e", "\u0645\u06cc\u200c\u062e"),
    ],
)
def test_contractions_and_emoji_are_written_out(text, expected):
    assert normalize(text) == expected


@pytest.mark.parametrize(
    "variants",
    [("🎉", "🎉🎉", "🎉 🎉!!"), ("👋", "👋🏾"), ("✌", "✌\ufe0f"), ("🤷", "🤷\u200d♀\ufe0f")],
)
def test_the_variants_of_an_emoji_read_alike(variants):
    assert len(set(map(normalize, variants))) == 1


def test_ratings_and_colored_shapes_stay_apart():
    texts = ["⭐", "⭐⭐⭐⭐⭐", "★★☆", "★☆☆", "⚫", "⚪"]
    assert len({normalize(text) for text in texts}) == len(texts)


def test_a_template_and_numbers_go_unless_nothing_would_be_left():
    assert without_template("Paid to O2 on 12/01, A0F3912", {"paid", "to", "on"}) == "O2"
    assert without_template("Paid to 1234", {"paid", "to"}) == "Paid to 1234"


@pytest.mark.parametrize("text", ["\U0001f3fd", "\ufe0f", " \U0001f3fd "])
def test_a_lone_modifier_is_not_read_as_an_empty_text(text):
    assert normalize(text).strip()
