"""The studies' files, as published and as damaged."""

import json

import pytest

from ilk import InputError
from ilk.studies.books import Passage, read_book, read_library
from ilk.studies.sources import Folder, pooled, read_artworks, read_people, read_titles

PROSE = "A dream was told to me. " * 60
BOOK = f"""The license says a few words first.

*** START OF THE PROJECT GUTENBERG EBOOK 12 ***

CHAPTER I

The contents sum up the chapter.

CHAPTER I

This sentence is _hard_
wrapped,[1] said Dr. Smith. \u201cSo it is,\u201d I said.

17

[1] A note that cites another book.

{PROSE}

II

The second chapter begins here.

FOOTNOTES:

A note that runs on.

INDEX

I

Infancy, its many dreams, 12

End of the Project Gutenberg EBook

The license says some more.
"""


@pytest.mark.parametrize(("line_end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_raw_book_gives_only_its_chapters(tmp_path, nltk_data, line_end, encoding):
    (path := tmp_path / "on_dreams_12.txt").write_text(BOOK, encoding, newline=line_end)
    assert list(dict.fromkeys(read_book(path))) == [
        Passage("This sentence is hard wrapped, said Dr. Smith.", "On Dreams", "1"),
        Passage('"So it is," I said.', "On Dreams", "1"),
        Passage("A dream was told to me.", "On Dreams", "1"),
        Passage("The second chapter begins here.", "On Dreams", "2"),
    ]


def test_the_study_s_json_loses_its_numbers(tmp_path):
    books = {"Humor": {"One": ["A first\nline.", "12", 13, "", "Yes."]}}
    (path := tmp_path / "books.json").write_text(json.dumps(books))
    assert [passage.text for passage in read_library(path)] == ["A first line.", "Yes."]


def test_every_form_of_gender(tmp_path):
    genders = ["(Male)", "(female)", "Female", "(Male) (Female)", "(Male) (Male)", "()", ""]
    rows = [f"Work {at},Artist {at},{gender}" for at, gender in enumerate(genders)]
    (path := tmp_path / "Artworks.csv").write_text("\n".join(["\ufeffTitle,Artist,Gender", *rows]))
    assert [e.labels[0] for e in read_artworks(path)] == ["male", "female", "female"]
    (path := tmp_path / "titles.txt").write_text('"Open quote,French,Male\nA, B,,Female\n')
    assert [example.text for example in read_titles(path)] == ['"Open quote', "A, B"]


def test_masking_leaves_no_type():
    posts = ["As an INFP I like entjs and ISTP-ish infotech", "see http://x.org/a/intj now"]
    assert (
        pooled(posts, True) == "As an type I like type and type-ish infotech\nsee http://x.org now"
    )
    assert "INFP" in pooled(posts, False)


@pytest.mark.parametrize(
    ("read", "content", "said"),
    [
        (read_library, b'["a"]', "object of books"),
        (read_library, b'{"a": ["b"]}', "lists of sentences"),
        (read_library, b'{"a": {"b": [null]}}', "not a string"),
        (read_library, b'{"a": ', "not JSON"),
        (read_book, b"caf\xe9", "not UTF-8"),
        (read_people, b"type,posts\nINFP,a\nABCD,b\n", "line 3"),
        (read_people, b"kind,posts\nINFP,a\n", "no column 'type'"),
        (read_artworks, b"Name,Artist,Gender\na,b,c\n", "no column 'Title'"),
        (read_titles, b"a,b,Male\njust a title\n", "line 2"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, read, content, said):
    (path := tmp_path / "file.csv").write_bytes(content)
    with pytest.raises(InputError, match=said):
        read(path)


def test_files_are_found_from_their_folder_or_its_parent(data):
    found = [Folder(path, "mbti").find("mbti_1.csv*") for path in (data, data / "mbti")]
    assert found == [[data / "mbti" / "mbti_1.csv.gz"]] * 2
    assert len(read_people(found[0][0])) == 1_744
    assert len(read_titles(data / "moma" / "original_study_titles.txt")) == 5_845
