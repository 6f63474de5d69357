"""Records as lines, in the format that clients/record_test.go describes."""

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]


def decode(field: str) -> bytes | None:
    return None if field == "null" else bytes.fromhex(field[1:])


def encode(data: str | bytes | None) -> str:
    assert not isinstance(data, str)
    return "null" if data is None else "x" + data.hex()


def headers_of(fields: list[str]) -> list[tuple[str, str | bytes | None]]:
    return [(name, decode(value)) for name, value in zip(fields[5::2], fields[6::2], strict=True)]
