import functools

from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from ilk.encoders import load_encoder
from ilk.encoders.cache import cache_folder

ODD = [
    *" \t\n\r\x00\x0b\x1c\x85\xa0\xad\u0301\u200b\u2028\u3000\ufeff\ufffdİΣß中'.#[]=\u0338😡",
    "  ",
]
WORDS = ["refund", "Unbelievably", "[SEP]", "[MASK]", "##ing", "x" * 101]
TEXTS = st.lists(st.sampled_from(ODD + WORDS) | st.text(max_size=5), max_size=12).map("".join)


@functools.cache
def plain_tokenizer():
    folder = cache_folder() / load_encoder().spec.fingerprint
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def assert_same_tokens(texts):
    tokens = load_encoder().tokenize(texts)
    expected = [plain_tokenizer().encode(text, add_special_tokens=False).ids for text in texts]
    assert [tokens.of(row).tolist() for row in range(len(tokens))] == expected


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(TEXTS, max_size=4))
def test_word_lookup_equals_the_plain_tokenizer(texts):
    assert_same_tokens(texts)


def test_forgetting_words_changes_nothing(monkeypatch):
    monkeypatch.setattr("ilk.encoders.tokenizer.MAX_CACHED_BYTES", 10)
    for number in range(5):
        assert_same_tokens([f"order number{number} never came", "never came"])
