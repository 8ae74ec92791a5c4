"""Just enough DER for what `cryptography` won't handle: VOMS attributes, a proxy's policy, and ARC 6.17's CSR."""

from typing import NamedTuple


class Element(NamedTuple):
    tag: int
    content: bytes
    encoded: bytes  # with its tag and length

    @property
    def children(self) -> list["Element"]:
        return elements(self.content)


def elements(data: bytes) -> list[Element]:
    """The elements that follow one another in `data`. ValueError if it is cut short."""
    found, start = [], 0
    while start < len(data):
        tag, length = data[start : start + 2]
        body = start + 2
        if length & 0x80:
            body += length & 0x7F
            length = int.from_bytes(data[start + 2 : body])
        end = body + length
        if end > len(data):
            raise ValueError("DER data is cut short")
        found.append(Element(tag, data[body:end], data[start:end]))
        start = end
    return found


def encode(tag: int, content: bytes) -> bytes:
    size = len(content).to_bytes(max(1, (len(content).bit_length() + 7) // 8))
    return bytes([tag] if len(content) < 0x80 else [tag, 0x80 | len(size)]) + size + content
