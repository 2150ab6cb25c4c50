import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ilk.text.passages import split_passages


# A bar marks each place where a passage ends.
@pytest.mark.parametrize(
    "marked",
    [
        "My parcel is late.| Also, I can't log in.",
        "my parcel is late.| also i cant log in",
        "Really?!| Yes!!!| Fine...| Bye",
        "Where is it?|It is late",
        'It says "declined."| Why?',
        "Hi team,|\nmy card is blocked.",
        "Dear Mr. Reis,|\r\nYour card is blocked.",
        "First paragraph|\r\n\r\nsecond paragraph",
        "Steps:|\n1. open the app|\n2. press pay|\n- wait",
        "Crash on start|\nThe app closes at once",
        "I ordered my new running shoes from your shop last week, on\nMonday, and they\nare late.",
        "Mr. Reis and Dr. A. Lind paid 3.50, e.g. for order no. 5 in the U.S. shop.",
        "I said no.| They charged me.",
        "Cards, coins etc. are fine... or not",
        "See https://example.com/a.b?c=d and main.py",
        "包裹迟到了。|我无法登录\uff01|怎么办",
        "أين طلبي؟| لا أستطيع الدخول",
        "  one sentence  ",
        "?",
    ],
)
def test_a_text_is_split_where_its_sentences_end(marked):
    expected = [passage.strip() for passage in marked.split("|")]
    assert split_passages(marked.replace("|", "")) == expected


@settings(max_examples=300, derandomize=True)
@given(st.text() | st.text("aA1.?-) \n。"))
def test_only_white_space_is_lost(text):
    passages = split_passages(text)
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert all(passage and passage == passage.strip() and passage in text for passage in passages)
