import pytest

from lamr_jax.data.support import as_labelled_set
from lamr_jax.errors import InputError
from tests.data.pictures import write_files


@pytest.fixture
def read(tmp_path):
    write_files(tmp_path, ["x/1.png", "x/2.png", "3.png"])

    def read(content, name="labels.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return as_labelled_set(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "content",
    [
        'path,label\nx/1.png,007\nx/2.png,"é, b"\n3.png,007\n',
        "\ufeffPath;LABEL\r\nx/1.png;007\r\n;\r\n\r\nx/2.png;é, b\r\n3.png;007",
        'My photos,,\n,,\n label ,notes, Path,,\n007,,x\\1.png\n"é, b","two\nlines", x/2.png\n007 ,,3.png,,\n',
        "sep=\t\rpath\tlabel\rx/1.png\t007\rx/2.png\té, b\r3.png\t007\rx/1.png\t007\r",
    ],
)
def test_spreadsheet_forms_read_as_the_clean_file(read, content):
    labelled = read(content)
    assert (labelled.classes, labelled.labels.tolist()) == (("007", "é, b"), [0, 1, 0])
    assert (labelled.names, labelled.groups) == (["x/1.png", "x/2.png", "3.png"], None)


def test_texts_that_look_alike_are_the_same(read, tmp_path):
    write_files(tmp_path, ["é.png"])
    labelled = read("path,label\ne\u0301.png,é b\nx/1.png,e\u0301\u00a0b\n3.png,c\n")
    assert labelled.classes == ("c", "é b")


def test_groups_are_shared_and_a_blank_one_stands_alone(read):
    groups = read("path,label,Group\nx/1.png,a,p1\nx/2.png,b,p1\n3.png,a,\n").groups
    assert groups[0] == groups[1] != groups[2]
    assert len(set(read("path,label,group\nx/1.png,a,p1\nx/2.png,b,\n3.png,a,\n").groups)) == 3


def test_absolute_paths_are_taken_as_they_are(read, tmp_path):
    assert read(f"path,label\n{tmp_path}/3.png,a\nx/1.png,b\n").images[0] == str(tmp_path / "3.png")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("path,label\n", "lists no images"),
        ("file,class\n3.png,a\n", "columns path, label.*file,class"),
        ("path,label,label\n3.png,a,b\n", "two columns named 'label'"),
        ("Title\npath,label\n3.png,a\n4.png,b\n", "line 4: there is no file '4.png'"),
        ("path,label\n3.png,\n", "line 2: the label is empty"),
        ("path,label\n3.png,a, b\n", "line 2: more cells"),
        ('path,label\nx/1.png,b\n3.png,"a\nx/2.png,b\n', "line 3: .*quote"),
        ("path,label\n3.png,é\n".encode("cp1252"), r"not UTF-8 text \(line 2\)"),
        ("path,label\n3.png,a\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_unusable_files_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"labels.csv.*{message}"):
        read(content)


def test_a_workbook_is_told_what_to_be_saved_as(read):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read(b"PK", "labels.xlsx")
