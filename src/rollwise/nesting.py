"""The one limit on how deeply JSON from the cluster may nest. Nothing here recurses.

The API server stores 10,000 levels, and Python gives up at about 1,000. So the client folds whatever lies below
`MAX_DEPTH` into a string as a response comes in, and unfolds it as a request goes out. The code in between may recurse
freely, and an object that is read, changed and sent back loses nothing.
"""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, TypeVar, overload

import msgspec

T = TypeVar("T")

MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"

_MARK = rb'"\u0000folded:'
_FOLDED = re.compile(re.escape(_MARK) + rb'(?<=[\[,:]"\\u0000folded:)([0-9a-f]+)"')
_TOKENS = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|([\[{])|([\]}])')
# An opening bracket becomes the byte 1 and a closing one -1, so that their running sum is the depth.
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b'"[]{}'))
_NOT_SEPARATORS = bytes(set(range(256)) - set(b'"[{,'))


def is_deeper(document: bytes, levels: int = MAX_DEPTH) -> bool:
    """Returns whether a JSON document has more than `levels` levels of lists and objects."""
    if document.count(b"{") + document.count(b"[") <= levels:
        return False
    steps = _outside_strings(document, _NOT_BRACKETS).translate(_STEPS)
    # Most brackets enclose no others, and dropping those takes off one level.
    inner = memoryview(steps.replace(b"\x01\xff", b"")).cast("b")
    return bool(steps) and max(accumulate(inner), default=0) >= levels


def count_values(document: bytes) -> int:
    """Counts the list items and fields at all levels. An empty list or object counts as holding one."""
    return len(_outside_strings(document, _NOT_SEPARATORS))


def strings_in(value: object) -> Iterator[str]:
    """Yields every string in a decoded JSON value, depth first, with an object's keys ahead of its values."""
    left = [value]
    while left:
        item = left.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            left += reversed((*item, *item.values()))
        elif isinstance(item, list | tuple):
            left += reversed(item)


def fold(document: bytes, *, envelope: int = 0) -> bytes:
    """Replaces each list and object below the limit with a string that holds it.

    `envelope` is the number of levels around the objects: 1 in a watch event, 2 in a list.
    """
    if not is_deeper(document, MAX_DEPTH + envelope):
        return document
    pieces = _cut(document, MAX_DEPTH + envelope)
    pieces[1::2] = [b'%s%s"' % (_MARK, piece.hex().encode()) for piece in pieces[1::2]]
    return b"".join(pieces)


def unfold(document: bytes) -> bytes:
    """Puts back what `fold` has replaced."""
    return _FOLDED.sub(_unfolded, document) if is_folded(document) else document


def is_folded(document: bytes) -> bool:
    """Returns whether `fold` has replaced anything in the document."""
    return _MARK in document


@overload
def decode_text(text: str | bytes, shape: type[T]) -> T: ...
@overload
def decode_text(text: str | bytes, shape: Any = Any) -> Any: ...
def decode_text(text: str | bytes, shape: Any = Any) -> Any:
    """Decodes JSON that the client has not folded, such as an annotation's value or the body of a response.

    Raises DecodeError, also for bytes that are not UTF-8 and past `MAX_DEPTH`. Callers may recurse over the result.
    """
    document = text.encode() if isinstance(text, str) else text
    if is_deeper(document):
        raise msgspec.DecodeError(f"JSON {TOO_DEEP}")
    try:
        return msgspec.json.decode(document, type=shape)
    except UnicodeDecodeError:
        raise msgspec.DecodeError("JSON is not valid UTF-8") from None


def _outside_strings(document: bytes, unwanted: bytes) -> bytes:
    """Returns the characters that are neither in a string nor among `unwanted`, which must not hold the quote."""
    if b"\\" in document:
        quick = document.replace(b'\\"', b"")  # Most documents escape nothing but quotes, and need no second pass.
        document = document.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in quick else quick
    return b"".join(document.translate(None, unwanted).replace(b'""', b"").split(b'"')[::2])


def _cut(document: bytes, levels: int) -> list[bytes]:
    """Splits the document so that every second piece is a list or an object that lies below `levels`."""
    pieces = []
    depth = position = 0
    for token in _TOKENS.finditer(document):
        if token.lastindex == 1:
            depth += 1
            if depth == levels + 1:
                pieces.append(document[position : (position := token.start())])
        elif token.lastindex == 2:
            depth -= 1
            if depth == levels:
                pieces.append(document[position : (position := token.end())])
    return [*pieces, document[position:]]


def _unfolded(match: re.Match[bytes]) -> bytes:
    """Returns a folded string's content, if that is one whole value.

    Anyone can forge one, and more could add fields.
    """
    try:
        value = bytes.fromhex(match[1].decode())
    except ValueError:
        return match[0]
    return value if _cut(value, 0) == [b"", value, b""] else match[0]
