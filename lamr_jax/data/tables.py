"""CSV files as spreadsheets save them."""

import csv
import io
import itertools
from collections.abc import Iterator, Sequence

from lamr_jax.data.folders import File, read_bytes
from lamr_jax.errors import InputError

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines


def read_text(file: File) -> str:
    content = read_bytes(file)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f'{file} is not UTF-8 text (line {line}). In a spreadsheet, save as "CSV UTF-8".') from error


def read_table(
    file: File, columns: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and the named cells, as text, of each row that is not empty.

    The header is the first line that has all the `columns`, in any order and letter case, so titles may stand above it.
    """
    lines = io.StringIO(read_text(file), newline="").readlines()
    line = 1  # where the row being read begins
    try:
        start, delimiter, header = _find_header(file, lines, columns)
        positions = {column: header.index(column) for column in (*columns, *optional) if column in header}
        if repeated := [column for column in positions if header.count(column) > 1]:
            raise InputError(f"{file} has two columns named {repeated[0]!r}. Remove one.")
        # Strict, or a quote left open would swallow the rows below it in silence.
        rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
        line = start + 2
        for row in rows:
            cells = [cell.strip() for cell in row] + [""] * (len(header) - len(row))
            if any(cells[len(header) :]):
                raise InputError(
                    f"{file}, line {line}: more cells than the header has. Put quotes round a name with {delimiter!r}."
                )
            if any(cells):
                yield line, {column: cells[position] for column, position in positions.items()}
            line = start + 2 + rows.line_num
    except csv.Error as error:
        raise InputError(f"{file}, line {line}: not valid CSV ({error}). Check the quotes.") from error


def _find_header(file: File, lines: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    for (index, line), delimiter in itertools.product(enumerate(lines[:_HEADER_WITHIN]), _DELIMITERS):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        header = [cell.strip().lower() for cell in cells]
        if set(columns) <= set(header):
            return index, delimiter, header
    first = next((line.strip() for line in lines if line.strip()), "")
    found = f"It begins: {first[:80]!r}." if first else "It is empty."
    raise InputError(f"{file} needs a header line with the columns {', '.join(columns)}. {found}")
