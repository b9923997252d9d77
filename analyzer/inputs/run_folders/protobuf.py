"""Protocol Buffers' wire format, which is enough to pick a few numbered fields without their schemas."""

from __future__ import annotations

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class Message:
    """Raises ValueError for damaged data. An absent field is empty, or 0."""

    def __init__(self, data: bytes) -> None:
        self._integers: dict[int, int] = {}
        self._bytes: dict[int, list[bytes]] = {}
        offset = 0
        while offset < len(data):
            tag, offset = _varint(data, offset)
            field, kind = tag >> 3, tag & 7
            if kind == _VARINT:
                self._integers[field], offset = _varint(data, offset)
                continue
            size, offset = _varint(data, offset) if kind == _LENGTH_DELIMITED else (_FIXED_SIZES.get(kind, -1), offset)
            if size < 0 or offset + size > len(data):
                raise ValueError("a field runs past the end")
            self._bytes.setdefault(field, []).append(data[offset : offset + size])
            offset += size

    def __contains__(self, field: int) -> bool:
        return field in self._bytes or field in self._integers

    def integer(self, field: int) -> int:
        return self._integers.get(field, 0)

    def raw(self, field: int) -> bytes:
        return self._bytes.get(field, [b""])[-1]

    def texts(self, field: int) -> list[str]:
        return [data.decode(errors="replace") for data in self._bytes.get(field, ())]

    def message(self, field: int) -> Message:
        return Message(self.raw(field))

    def messages(self, field: int) -> list[Message]:
        return [Message(data) for data in self._bytes.get(field, ())]


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    number = 0
    for index, byte in enumerate(data[offset : offset + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, offset + index + 1
    raise ValueError("a number runs past the end")
