import codecs

import pytest

from workflow_copilot.cli.files import FileError, read_file, write_file

TEXT = "title: café 🙂\r\n"


@pytest.mark.parametrize(
    ("bom", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
        (codecs.BOM_UTF32_BE, "utf-32-be"),
        (b"", "utf-32-be"),
    ],
)
def test_a_file_keeps_its_encoding(tmp_path, bom, encoding):
    path = tmp_path / "w.yaml"
    path.write_bytes(bom + TEXT.encode(encoding))
    file = read_file(path)
    assert file.text == TEXT
    write_file(write_file(file, "first"), TEXT * 2)
    assert path.read_bytes() == bom + (TEXT * 2).encode(encoding)


def test_writing_keeps_the_mode_and_the_link_and_leaves_nothing_behind(tmp_path):
    real, link = tmp_path / "real.yaml", tmp_path / "link.yaml"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    write_file(read_file(link), "new")
    assert (real.read_text(), real.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o640, True)
    assert set(tmp_path.iterdir()) == {real, link}


def test_newer_work_is_not_overwritten(tmp_path):
    path = tmp_path / "w.yaml"
    path.write_text("old")
    file = read_file(path)
    path.write_text("theirs")
    with pytest.raises(FileError, match="has changed since it was read"):
        write_file(file, "ours")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("theirs", [path])


def test_what_cannot_be_read_is_named(tmp_path):
    with pytest.raises(FileError, match=r"cannot read .*gone\.yaml: No such file"):
        read_file(tmp_path / "gone.yaml")
    (tmp_path / "w.yaml").write_bytes("a: 1\nb: café\n".encode("cp1252"))
    with pytest.raises(FileError, match="byte 0xE9 on line 2 is not UTF-8; save the file as UTF-8"):
        read_file(tmp_path / "w.yaml")
