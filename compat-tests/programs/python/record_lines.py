"""Records as lines, in the format that clients/record_test.go describes."""

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]


def decode(field: str) -> bytes | None:
    return None if field == "null" else bytes.fromhex(field[1:])


def encode(data: str | bytes | None) -> str:
    assert not isinstance(data, str)
    return "null" if data is None else "x" + data.hex()
