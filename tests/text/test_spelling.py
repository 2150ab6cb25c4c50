import pytest

from ilk.text.spelling import Speller

EXAMPLES = {
    "hello": "greet",
    "help": "human",
    "no": "deny",
    "nope": "deny",
    "please help, help me subscribe": "human",
    "deactivate the membership": "cancel",
    "我想取消": "cancel",
}
SPELLER = Speller.fit(list(EXAMPLES), list(EXAMPLES.values()))


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("Plaese HLEP me!", "please help me!"),
        ("helo", "hello"),
        ("memebrshp", "membership"),
        ("N.", "no"),
    ],
)
def test_a_typo_becomes_the_nearest_word_of_the_examples(typed, read):
    assert SPELLER.correct([typed], is_word=lambda word: False) == [read]


@pytest.mark.parametrize(
    "text", ["unsubscribe", "reactivate", "activate", "不想取消", "hel0", "plxxse", "h", "plan n"]
)
def test_opposites_codes_and_far_words_stay(text):
    assert SPELLER.correct([text], is_word=lambda word: False) == [text]


def test_a_word_of_the_encoder_or_of_an_edit_is_no_typo():
    assert SPELLER.correct(["kelp hellp"], "kelp".__eq__, added={"hellp"}) == ["kelp hellp"]
