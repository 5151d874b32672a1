import codecs
from pathlib import Path

import pytest

from hdsl.core.errors import InputError
from hdsl.core.io import read_json_lines, read_source, write_text


def lines_of(path):
    return [data for _, data in read_json_lines(path, "a row", megabytes=1)]


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_a_byte_order_mark_is_no_part_of_the_text(end):
    line, path = '{"a": "é"}', Path("rows")
    path.write_bytes((codecs.BOM_UTF8 + line.encode() + end) * 2)  # As `cat` joins two files.
    assert read_source(path).text.startswith(line)
    assert lines_of(path) == [{"a": "é"}] * 2


@pytest.mark.parametrize("read", [read_source, lines_of])
@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("cp1252", 2)])
def test_another_encoding_is_refused_at_its_line(read, encoding, line):
    (path := Path("rows")).write_text('{}\n{"a": "é"}\n', encoding=encoding)
    with pytest.raises(InputError, match=f"rows:{line}: not valid UTF-8; save it as UTF-8"):
        read(path)


@pytest.mark.parametrize(("private", "mode"), [(True, 0o600), (False, 0o644)])
def test_a_replaced_file_keeps_its_mode_unless_it_is_private(private, mode):
    (path := Path("notes")).touch()
    path.chmod(0o644)
    write_text(path, "new", private=private)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)
