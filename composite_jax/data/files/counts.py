"""A file must hold as much as its header says: no less, and no more."""

from collections.abc import Iterable

from composite_jax.errors import InputError

_PADDING = b"\0\t\n\r \x1a"


def check_count(claimed: int, present: int, what: str) -> None:
    """Refuses a file with fewer of `what` than its header claims."""
    if claimed < 0:
        raise InputError(f"is damaged: its header gives a negative number of {what}")
    if present < claimed:
        raise InputError(
            f"is cut short or damaged: it holds at most {max(present, 0):,} of the {claimed:,} {what} in its header"
        )


def surplus_error(amount: int, what: str) -> InputError:
    """Returns the refusal of a file that goes on after the end that its header gives."""
    return InputError(f"is longer than its header says, by {amount:,} {what}, so the header is wrong; export it again")


def check_surplus_lines(lines: Iterable[str]) -> None:
    """Refuses rows of numbers among `lines`, which follow the last record that the header counts."""
    if surplus := sum(line.lstrip()[0] in "0123456789+-." for line in lines):
        raise surplus_error(surplus, "rows")


def check_surplus_bytes(data: bytes, start: int, end: int) -> None:
    """Refuses anything but padding after the binary records `data[start:end]`.

    Bytes that were put in before the end also shift what looks like padding out of the records, so the two usual
    causes are refused too: an empty line after the header, and line ends that were converted for Windows.
    """
    tail = data[end:]
    after_empty_line = len(tail) in (1, 2) and data.startswith((b"\n", b"\r\n"), start) and not tail.endswith(b"\n")
    if tail.strip(_PADDING) or after_empty_line:
        raise surplus_error(len(tail), "bytes")
    check_line_ends(data, start, end)


def check_line_ends(data: bytes, start: int, end: int) -> None:
    """Refuses the binary records `data[start:end]` if they grew because each line feed was given a carriage return."""
    if len(data) > end and 0 < data.count(b"\n", start, end) == data.count(b"\r\n", start, end):
        raise InputError("is longer than its header says: it was copied as text, which damages a binary file")
