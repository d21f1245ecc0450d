"""A reader of streams written from docs/format.md, whose column names it takes from that page."""

import ctypes
import ctypes.util
import re
import struct
from pathlib import Path

SPECIFICATION = Path(__file__).resolve().parents[2] / "docs" / "format.md"
TABLES = {
    int(number): (name, columns.split(", "))
    for number, name, columns in re.findall(
        r"^\| (\d+) \| ([a-z]+) \| (.*) \|$", SPECIFICATION.read_text(), re.MULTILINE
    )
}
VALUES = 14


def function(library, name, result):
    found = getattr(ctypes.CDLL(ctypes.util.find_library(library)), name)
    found.restype = result
    return found


def checksum(data):
    return function("xxhash", "XXH3_64bits", ctypes.c_uint64)(data, ctypes.c_size_t(len(data)))


def decompress(data, size):
    out = ctypes.create_string_buffer(size)
    sizes = ctypes.c_size_t(size), ctypes.c_size_t(len(data))
    assert (
        function("zstd", "ZSTD_decompress", ctypes.c_size_t)(out, sizes[0], data, sizes[1]) == size
    )
    return out.raw


class Bytes:
    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def varint(self):
        value = shift = 0
        while True:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    def sized(self):
        size = self.varint()
        self.at += size
        return Bytes(self.data[self.at - size : self.at])


def read_columns(record):
    rows, count = record.varint(), record.varint()
    columns = []
    for _ in range(count):
        coding, shift, data = record.varint(), record.varint(), record.sized()
        cells = list(struct.unpack(f"<{rows}d", data.data)) if coding == 3 else []
        for row in range(len(cells), rows):
            stored = data.varint() if data.data else 0
            base = columns[-1][row] if coding == 2 else cells[-1] if coding == 1 and row else 0
            value = base + (((stored >> 1) ^ -(stored & 1)) << shift)
            cells.append((value + 2**63) % 2**64 - 2**63)
        columns.append(cells)
    return columns


def read_payload(payload):
    tables, strings = {}, []
    while payload:
        kind, record = payload.varint(), payload.sized()
        if kind == 0:
            record.varint()
            strings = [s.decode(errors="replace") for s in record.data[record.at :].split(b"\0")]
        elif kind == VALUES:
            for counter, column in zip(tables["counter"], read_columns(record)):
                for sample, value in zip(tables["sample"], column):
                    sample[counter["name"]] = value
        elif kind in TABLES:
            table, names = TABLES[kind]
            columns = read_columns(record)
            assert len(columns) == len(names), f"{table} has columns that the page leaves out"
            tables[table] = [
                {n.strip("*"): strings[c] if "*" in n else c for n, c in zip(names, row)}
                for row in zip(*columns)
            ]
    for launch in tables.get("launch", []):
        launch.update(tables["shape"][launch["shape"]])
    return tables


def is_sealed(header):
    return checksum(header[:-4]) & 0xFFFFFFFF == int.from_bytes(header[-4:], "little")


def read_job(recording, role="*"):
    """Maps each table's name to its rows in all streams, which must be undamaged."""
    rows = {name: [] for name, _ in TABLES.values()}
    for path in sorted(Path(recording).glob(f"job-*/{role}.*.gtap")):
        data, at = path.read_bytes(), 16
        if len(data) < at:  # its writer has only just made it
            continue
        assert data[:12] == b"\x89GPUTAP\n\1\0\0\0" and is_sealed(data[:16])
        while at + 64 <= len(data):
            header = data[at : at + 64]
            marker, stored, size, *_, expected = struct.unpack("<8s4I3qQ8x", header)
            frame = data[at + 64 : at + 64 + stored]
            at += 64 + stored
            if at > len(data):
                break
            assert marker == b"\xb7GTCHNK\1" and is_sealed(header) and checksum(frame) == expected
            for name, table in read_payload(Bytes(decompress(frame, size))).items():
                rows[name] += table
    return rows
