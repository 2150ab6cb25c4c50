"""Real models. `pytest -s` prints the figures of docs/encoders.md."""

import csv
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ilk.arrays import lengths, unit
from ilk.data import SUPPORT_MESSAGES
from ilk.encoders import DEFAULT_MODEL, encode, load_encoder, reopen_encoder

MPNET = "sentence-transformers/all-mpnet-base-v2"
E5 = "intfloat/e5-small-v2"
EXPORTED = "Xenova/all-MiniLM-L6-v2"
with SUPPORT_MESSAGES.open(encoding="utf-8", newline="") as file:
    TEXTS = [row["text"] for row in csv.DictReader(file)][:40]
FOREIGN = [
    "Wo bleibt mein Paket? Ich warte seit zwei Wochen.",
    "Je voudrais annuler ma commande.",
    "Yarın sabah yedi için alarm kur.",  # noqa: RUF001
    "明天北京会下雨吗",
    "أريد استرداد أموالي من فضلك",
    "Моя карта не работает",
    "配送先の住所を変更したいです",
    "¿Cuánto cuesta el envío a México?",
]


def report(encoder, cosine):
    floors = encoder.off_topic.cosine_floor, encoder.off_topic.distance_floor
    print(
        f"\n{encoder.spec.name} {encoder.model_config.backend} parity {cosine:.4f} floors {floors}"
    )


@pytest.mark.parametrize(
    ("name", "prompt"),
    [(DEFAULT_MODEL, None), (MPNET, None), (E5, "query: "), ("multilingual", None)],
)
def test_vectors_agree_with_sentence_transformers(name, prompt, assert_parity):
    encoder = load_encoder(name)
    report(encoder, assert_parity(encoder, encoder.spec.name, TEXTS, prompt))
    assert encoder.token_embeddings.shape[1] == 128
    assert encoder.tokenize(TEXTS + FOREIGN).ids.max() < len(encoder.token_embeddings)
    assert reopen_encoder(encoder.spec) is encoder


def test_multilingual_vectors_agree_in_other_languages_and_keep_their_length(assert_parity):
    encoder = load_encoder("multilingual")
    report(encoder, assert_parity(encoder, encoder.spec.name, FOREIGN))
    assert lengths(encode(encoder, FOREIGN)).min() > 2


def test_a_model_with_only_an_onnx_file_runs_from_it():
    from sentence_transformers import SentenceTransformer

    encoder = load_encoder(EXPORTED)
    expected = SentenceTransformer(DEFAULT_MODEL, device="cpu").encode(TEXTS)
    vectors = unit(encode(encoder, TEXTS))  # the export does not declare a normalisation
    report(encoder, (vectors * expected).sum(axis=1).mean())
    assert encoder.model_config.backend == "onnx"
    np.testing.assert_allclose(vectors, expected, atol=1e-4)
    np.testing.assert_allclose(encoder.token_embeddings, load_encoder().token_embeddings, atol=1e-3)


def test_the_default_model_keeps_its_fingerprint_under_every_name():
    for name in ("default", "all-MiniLM-L6-v2", DEFAULT_MODEL):
        encoder = load_encoder(name)
        assert encoder.spec.fingerprint == "806e204a61e49c1f266dfe0d963aaf8d"
        assert encoder.model_config.backend == "int8"


@pytest.mark.parametrize(("name", "tolerance"), [("default", 0), (EXPORTED, 0), (MPNET, 0)])
def test_a_vector_does_not_depend_on_batch_mates_or_threads(name, tolerance):
    encoder, texts = load_encoder(name), [*TEXTS[:10], "", "😡"]
    with ThreadPoolExecutor(4) as pool:
        alone = np.concatenate(list(pool.map(lambda text: encode(encoder, [text]), texts)))
    np.testing.assert_allclose(encode(encoder, texts), alone, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["default", MPNET])
def test_unknown_emoji_are_unreadable_and_unlike_each_other(name):
    encoder, texts = load_encoder(name), ["👍", "😡", "👍 ", "thanks 👍", ""]
    assert encoder.tokenize(texts).all_unknown.tolist() == [True, True, True, False, True]
    liked, angry, liked_again = encode(encoder, texts)[:3]
    assert liked @ angry < encoder.off_topic.cosine_floor
    assert liked @ liked_again == pytest.approx(1, abs=1e-5)


def test_documents_that_differ_only_after_2000_words_get_different_vectors():
    opening = "the committee met again on monday to discuss several matters " * 200
    endings = ("the striker scored a late goal " * 50, "inflation pushed up interest rates " * 50)
    first, second = encode(load_encoder(), [opening + ending for ending in endings])
    assert first @ second < 0.999


def test_no_texts_give_no_vectors():
    assert encode(load_encoder(), []).shape == (0, 384)
