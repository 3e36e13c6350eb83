"""Text for the task `language`."""

import pytest
from reading import load, load_as_given, write

from byzmesh.core import BadInput

PROSE = "Anna:\nIt rains, and the café is shut.\n\nBen:\nThen we walk. Come on!\nIt is not far\n" * 10


def spelled(data, tokens):
    return "".join(data.class_names[token] for token in tokens.ravel())


@pytest.mark.parametrize(("name", "task"), [("a.txt", None), ("a.txt", "language"), ("a.md", None)])
def test_windows_and_the_last_fifth(name, task):
    data = load(write(name, PROSE), task)
    assert (data.task_name, data.class_names) == ("language", sorted(set(PROSE)))
    assert (data.train.x.shape, data.test.x.shape, data.train.x.dtype) == ((10, 64), (2, 64), "int64")
    assert (spelled(data, data.train.x), spelled(data, data.train.y)) == (PROSE[:640], PROSE[1:641])
    assert (spelled(data, data.test.x), spelled(data, data.test.y)) == (PROSE[640:768], PROSE[641:769])


def test_a_test_file_shares_the_vocabulary():
    write("b.txt", "xyz")
    data = load(write("a.txt", "ababa") + ":context=2,test=b.txt")
    assert (data.class_names, data.train.x.tolist(), data.test.y.tolist()) == (list("abxyz"), [[0, 1]] * 2, [[3, 4]])


def test_a_folder_has_a_site_for_each_file():
    write("plays/lear.txt", "a" * 21)
    write("plays/hamlet.txt", "b" * 11)
    write("plays/README.md", "Two plays.")
    data = load("plays/:context=2", "language")
    assert (data.site_names, data.class_names) == (["hamlet", "lear"], ["a", "b"])
    assert (data.train.site.tolist(), data.test.site.tolist()) == ([0] * 4 + [1] * 8, [0, 1, 1])
    assert (data.train.x[:, 0] == 1 - data.train.site).all()


def test_what_cannot_be_seen_is_noted():
    assert load(write("a.md", PROSE)).notes == []
    unseen, spaces = load(write("a.md", "a\u00a0b \n" + PROSE)).notes
    assert ("\\xa0" in unseen, "end in spaces" in spaces) == (True, True)


def test_a_table_with_sentences_is_a_table():
    write("d.txt", "answer\tage\tlabel\n" + "I agree.\t3\tyes\nI do not.\t4\tno\n" * 5)
    assert load_as_given("d.txt").train.x[:2].tolist() == [[1, 0, 3], [0, 1, 4]]


@pytest.mark.parametrize(
    ("choice", "task", "message"),
    [
        ("names.txt", None, "--task language"),
        ("prose.txt", "classification", "--task language"),
        ("prose.md", "regression", "data for the task language"),
        ("prose.md:context=500", None, "takes 1,001.*lower context="),
        ("./", None, "look like a split"),
    ],
)
def test_refusals(choice, task, message):
    write("names.txt", "emma\nolivia\nava\n" * 30)
    for name in ("prose.txt", "prose.md", "train.txt", "test.txt"):
        write(name, PROSE)
    with pytest.raises(BadInput, match=message):
        load(choice, task)
