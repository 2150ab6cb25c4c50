"""Queries as people write them: with typos, emoji and contractions, and inside long letters."""

import numpy as np
import pytest

from ilk import Prediction
from ilk.data import off_topic_texts

pytestmark = [pytest.mark.pretrained, pytest.mark.filterwarnings("ignore::ilk.IlkWarning")]

QUESTIONS = {
    "I was billed two times for one purchase.": "billing",
    "The courier never turned up with my parcel.": "delivery",
    "My password is not accepted any more.": "login",
    "The mirror arrived with a crack across it.": "damaged_item",
}


def letter(question):
    return (
        "Good afternoon,\n\nI hope that your week is going well. We have just come back from "
        f"the mountains, where it snowed every day. {question} My sister says that you are always "
        "very kind. Enjoy the rest of the evening, and give my love to the team."
    )


@pytest.fixture
def support(built):
    return built["support"]


def test_a_typo_gets_the_answer_of_the_word_that_was_meant(support, assert_same):
    typed = ["my pasword is not acepted any more", "the courier never came with my parcle"]
    meant = ["my password is not accepted any more", "the courier never came with my parcel"]
    for options in ({}, {"fast_lane": False}, {"explain": True}):
        assert [p.label for p in support.classify(typed, **options)] == ["login", "delivery"]
        assert_same(support.classify(typed[1:], **options), support.classify(meant[1:], **options))
    assert [p.text for p in support.classify(typed)] == typed


def test_a_word_that_an_edit_brings_is_no_typo(full_store):
    support = full_store["support"]
    support.add(["is Parcell down?", "Parcell does not sync"], ["integrations"] * 2)
    assert support.classify(["Parcell is down"])[0].label == "integrations"


def test_emoji_variants_and_contractions_match_their_examples(store):
    examples = {"🎉": "joy", "😢": "sad", "renew my plan": "renew", "please renew it": "renew"}
    bot = store.build("bot", list(examples), list(examples.values()))
    bot.add(["don't renew my plan"], ["stop"])
    asked = ["🎉🎉!", "so 😢", "🚜!", "do not renew my plan", "renew my plan now"]
    assert [p.label for p in bot.classify(asked)] == ["joy", "sad", None, "stop", "renew"]


def test_a_question_inside_a_letter_is_found(support, assert_same):
    letters = list(map(letter, QUESTIONS))
    answers = support.classify(letters)
    assert [p.label for p in answers] == list(QUESTIONS.values())
    assert_same(answers, [support.classify([text])[0] for text in letters])


def test_passages_let_no_more_off_topic_text_through(support):
    texts = np.array(off_topic_texts()[:240]).reshape(-1, 6)
    long = [" ".join(f"{text.rstrip('.?!')}." for text in row) for row in texts]
    assert np.mean([p.rejected for p in support.classify(long)]) >= 0.95
    assert support.classify([letter("Who won the cup last year?")])[0].rejected


def test_a_very_long_text_has_few_of_its_passages_encoded(support, encoded):
    text = " ".join([*(f"{t.rstrip('.?!')}." for t in off_topic_texts()[:300]), *QUESTIONS][:301])
    assert support.classify([text])[0].best == "billing"
    assert len(encoded) <= 24


def test_explain_shows_two_requests(support, full_store, run):
    text = "The courier never came. And I can't sign in."
    explained, short = support.classify([text, "hello"], explain=True)
    assert [(each.text, each.label) for each in explained.passages] == [
        ("The courier never came.", "delivery"),
        ("And I can't sign in.", "login"),
    ]
    assert (short.passages, support.classify([text])[0].passages) == ((), None)
    assert Prediction.from_dict(explained.to_dict()).passages == explained.passages
    assert "passage: login" in run("classify", "support", text, "--explain").out


def test_a_sample_of_long_traffic_is_calibrated_as_it_is_answered(store, sample):
    texts, labels = sample
    collection, traffic = store.build("c", texts[::2], labels[::2]), [*map(letter, texts[1:80:2])]
    rule = collection.calibrate(keep=0.8, sample=traffic)
    assert np.mean([not p.rejected for p in collection.classify(traffic)]) == rule.kept
