# ruff: noqa: RUF001
import pytest

from ilk.data import off_topic_texts
from ilk.encoders import language_warning, load_encoder, precomputed_spec, reopen_encoder

FOREIGN = {
    "chinese": ["明天会下雨吗", "我要退款"],
    "arabic": ["أريد استرداد أموالي", "أين طلبي"],
    "german": [
        "Wo bleibt meine Bestellung, ich warte schon seit zwei Wochen",
        "Bitte stelle einen Wecker für morgen früh",
        "Meine Karte wurde gestern gesperrt und niemand hilft mir",
    ],
    "turkish": [
        "Siparişim hala gelmedi, iki haftadır bekliyorum",
        "Yarın sabah yedi için bir alarm kurar mısın",
        "Kartım dün bloke edildi ve kimse yardım etmiyor",
    ],
}
CHAT = [
    "u there? gonna b late lol, pls txt me wen ur home",
    "WINNER!! claim ur FREE ringtone now, txt STOP 2 optout",
    "hi i want 2 knw abt whey protien delivery kab hoga",
    "ok c u tmrw at the café, thx m8",
]


@pytest.mark.pretrained
@pytest.mark.parametrize("texts", FOREIGN.values(), ids=FOREIGN)
def test_only_an_english_encoder_warns_of_other_languages(texts):
    message = language_warning(load_encoder(), texts)
    assert "encoder='multilingual'" in message
    assert "\n" not in message
    assert language_warning(load_encoder("multilingual"), texts) is None
    assert language_warning(reopen_encoder(precomputed_spec(3)), texts) is None


@pytest.mark.parametrize(
    "texts",
    [[], [""], ["👍", "42"], ["qzx vvk"], CHAT, off_topic_texts() + FOREIGN["chinese"]],
)
def test_english_and_wordless_examples_pass_in_silence(texts):
    assert language_warning(load_encoder(), texts) is None


def test_row_order_does_not_matter():
    texts = off_topic_texts() + [f"我要退款 {number}" for number in range(400)]
    assert language_warning(load_encoder(), texts) is not None
    assert language_warning(load_encoder(), texts[::-1]) is not None
