"""How a collection chooses to read its texts: the token budget, cleaning and templates."""

import random

import numpy as np
import pytest
from conftest import TOPICS

import ilk
from ilk.data import off_topic_texts

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


def long_texts(count, late, seed=0):
    """Texts of some 90 tokens, with their labels. The deciding words come first, or last."""
    draw, rows = random.Random(seed), []
    for label in draw.choices(list(TOPICS)[:3], k=count):
        words = " ".join(draw.sample(TOPICS[label].split(), 4))
        filler = " ".join(" ".join(draw.sample(off_topic_texts(), 14)).split()[:70])
        rows.append((f"{filler} {words}" if late else f"{words} {filler}", label))
    return [list(column) for column in zip(*rows, strict=True)]


@pytest.fixture
def tokens_encoded(monkeypatch):
    """The length of each text that goes through the real model from here on."""
    from ilk.encoders.prepared import PreparedEncoder

    sizes, embed = [], PreparedEncoder.embed

    def recording(self, texts, tokens):
        sizes.extend(tokens.sizes.tolist())
        return embed(self, texts, tokens)

    monkeypatch.setattr(PreparedEncoder, "embed", recording)
    return sizes


def test_the_budget_is_small_where_the_opening_decides_and_holds_for_every_verb(
    store, tokens_encoded
):
    collection, (asked, truth) = store.build("c", *long_texts(60, False)), long_texts(12, False, 1)
    assert collection.info().max_tokens == 32
    assert [p.best for p in ilk.Store(store.path)["c"].classify(asked)] == truth
    collection.add(asked[:2], truth[:2])
    collection.search(asked[2:4])
    collection.discover(asked[4:])
    collection.audit()
    assert max(tokens_encoded) == 32
    assert collection.export()[-1].text == asked[1]


def test_late_words_lead_to_a_larger_budget(store):
    collection, (asked, truth) = store.build("c", *long_texts(60, True)), long_texts(12, True, 1)
    assert collection.info().max_tokens > 64
    assert collection.evaluate(asked, truth).accuracy > 0.8


def test_the_token_classifier_reads_past_the_budget(store):
    collection = store.build("c", *long_texts(90, True), max_tokens=16)
    assert collection.evaluate(*long_texts(20, True, 1)).accuracy > 0.8


def test_short_or_unlabelled_texts_are_read_whole(store, built):
    assert built["support"].info().max_tokens is None
    assert store.build("c", long_texts(31, False)[0]).info().max_tokens is None


def test_texts_that_only_open_alike_are_no_duplicates(store):
    opening, (one, other) = "my invoice shows a wrong fee " * 3, long_texts(2, True)[0]
    texts = [f"{opening}{one}", f"{opening}{other}", f"{opening}{other} thanks"]
    audit = store.build("c", texts, ["billing"] * 3, max_tokens=8).audit()
    assert [sorted(e.text for e in group.examples) for group in audit.duplicates] == [texts[1:]]


def test_reembed_keeps_what_was_asked_and_no_vector_is_shared_across_budgets(store, run):
    texts, labels = long_texts(6, False)
    store.build("whole", texts, labels, max_tokens="all")
    cut = store.build("cut", texts, labels, max_tokens=4, raw=True)
    opening = [" ".join(texts[0].split()[:9])]
    assert cut.search(opening, 1)[0].neighbors[0].similarity == pytest.approx(1)
    assert store["whole"].search(opening, 1)[0].neighbors[0].similarity < 0.99
    info = run("reembed", "cut", "--json").json
    assert (info["max_tokens"], info["reading"]["clean"]) == (4, False)
    info = run("reembed", "cut", "--clean", "--max-tokens", "all", "--json").json
    assert (info["max_tokens"], info["reading"]["clean"]) == (None, True)


@pytest.mark.parametrize("budget", [0, -1, 2.5, True, "many", "9" * 5000, None])
def test_a_bad_budget_is_refused(store, budget):
    with pytest.raises(ilk.InputError, match="max_tokens"):
        store.build("c", ["a text"], max_tokens=budget)


def test_examples_and_queries_are_cleaned_alike_unless_raw(store):
    mail = "<div>Where is my parcel?</div><blockquote type='cite'>Your invoice is due.</blockquote>"
    for raw in (False, True):
        collection = store.build(f"raw {raw}", [mail, "my password fails"], ["a", "b"], raw=raw)
        (nearest,) = collection.search(["Where is my parcel?\n\nSent from my iPhone"], 1)[
            0
        ].neighbors
        assert nearest.text == mail
        assert (nearest.similarity > 0.999) != raw


MERCHANTS = {
    "food": ["FRESHWAY", "CORNER BAKERY", "GREEN GROCER"],
    "travel": ["CITY RAIL", "SKYJET", "METRO TAXI"],
    "home": ["BRIGHT ENERGY", "AQUA WATER", "FIBERNET"],
}


def statement_line(merchant, draw):
    date = f"{draw.randint(1, 28):02}/{draw.randint(1, 12):02}"
    return f"POS DEBIT {date} {merchant} #{draw.randint(1000, 9999)} AUTH {draw.getrandbits(24)}"


@pytest.mark.pretrained
def test_a_template_and_its_numbers_make_nothing_familiar(store):
    draw = random.Random(0)
    rows = [(name, label) for label, names in MERCHANTS.items() for name in names]
    lines = [statement_line(name, draw) for name, _ in rows * 6]
    bank = store.build("bank", lines, [label for _, label in rows * 6])
    assert bank.info().reading.template == ("auth", "debit", "pos")
    known = bank.classify([statement_line(name, draw) for name, _ in rows])
    assert [p.label for p in known] == [label for _, label in rows]
    assert min(p.probability for p in known) > 0.95
    new = [statement_line(name, draw) for name in ("DENTAL CLINIC", "PIXEL CINEMA", "ZOLA SHOES")]
    assert all(p.rejected for p in bank.classify(new))
    bank.add([statement_line("DENTAL CLINIC", draw)], ["health"])
    assert bank.classify(new[:1])[0].label == "health"


def test_numbers_that_decide_the_label_stay(store):
    codes, draw = np.array(["4031", "5002", "7419"]), random.Random(0)
    labels = codes[np.arange(45) % 3]
    lines = [f"error {code} at {draw.randint(100, 999)}" for code in labels]
    collection = store.build("c", lines, labels)
    assert collection.info().reading.template is None
    assert [p.best for p in collection.classify([f"error {c} at 12" for c in codes])] == [*codes]
