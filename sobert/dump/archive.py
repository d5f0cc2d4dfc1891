"""Stream the members of a .7z in bounded memory. py7zr reads the header; the data is decoded here."""

import io
import zlib
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import indexed_bzip2

from sobert.dump.parallel import thread_count
from sobert.dump.xml_rows import BLOCK_BYTES
from sobert.errors import InputError

_BZIP2 = b"\x04\x02\x02"
_DAMAGED = "the archive is truncated or corrupt; delete it and download it again"

Read = Callable[[int], bytes]


@dataclass(frozen=True)
class Member:
    name: str
    size: int
    crc: int | None
    stream: Any  # py7zr's Folder: one compressed stream, which in a solid archive many members share


class Archive:
    def __init__(self, path: Path) -> None:
        import py7zr  # slow to import, and not needed for plain XML

        self.path = path
        try:
            with path.open("rb") as file, py7zr.SevenZipFile(file) as archive:
                if archive.needs_password():
                    raise py7zr.PasswordRequired
                self.members = [
                    Member(member.filename, member.uncompressed, member.crc32, member.folder)
                    for member in archive.files
                    if not member.is_directory
                ]
                self._extents = _stream_extents(archive)
        except py7zr.PasswordRequired:
            raise InputError(f"{path}: the archive is encrypted; give one without a password") from None
        except PermissionError:
            raise
        except Exception as error:  # py7zr reports a bad header by whatever its parsing trips over
            place = f"{path}, {path.stat().st_size:,} bytes"
            raise InputError(f"{place}: no readable .7z index at its end ({error}); {_DAMAGED}") from None

    def read(
        self, names: Collection[str], advance: Callable[[int], object]
    ) -> Generator[tuple[str, Iterator[bytes]], None, None]:
        """Each wanted member's blocks, in one pass. `advance` hears of all bytes decoded, skipped ones too."""
        for members in self._runs(names):
            with self._decoder(members[0]) as read:
                for member in members:
                    blocks = self._blocks(member, read, advance)
                    if member.name in names:
                        yield member.name, blocks
                    for _ in blocks:
                        pass

    def bytes_to_decode(self, names: Collection[str]) -> int:
        return sum(member.size for members in self._runs(names) for member in members)

    def _runs(self, names: Collection[str]) -> Iterator[list[Member]]:
        """Each stream's members up to its last wanted one."""
        with_data_first = sorted(self.members, key=lambda member: member.stream is None)
        for _, group in groupby(with_data_first, lambda member: id(member.stream)):
            members = list(group)
            while members and members[-1].name not in names:
                members.pop()
            if members:
                yield members

    def _blocks(self, member: Member, read: Read, advance: Callable[[int], object]) -> Iterator[bytes]:
        position = crc = 0
        while position < member.size:
            try:
                block = read(min(BLOCK_BYTES, member.size - position))
                if not block:
                    raise EOFError("the data ends early")
            except Exception as error:  # every codec has exceptions of its own
                place = f"{self.path}, {member.name}, after byte {position:,}"
                raise InputError(f"{place}: cannot decompress ({error}); {_DAMAGED}") from None
            position, crc = position + len(block), zlib.crc32(block, crc)
            advance(len(block))
            if position == member.size and member.crc not in (None, crc):
                raise InputError(f"{self.path}, {member.name}: the checksum is wrong; {_DAMAGED}")
            yield block

    @contextmanager
    def _decoder(self, member: Member) -> Iterator[Read]:
        if member.stream is None:  # an empty file
            yield io.BytesIO().read
            return
        start, size = self._extents[id(member.stream)]
        with self.path.open("rb") as file:
            packed = _Window(file, start, size)
            is_bzip2 = [coder["method"] for coder in member.stream.coders] == [_BZIP2]
            try:
                reader = indexed_bzip2.open(packed, thread_count()) if is_bzip2 else _Py7zrReader(packed, member.stream)
            except Exception as error:
                problem = getattr(error, "message", error)
                raise InputError(
                    f"{self.path}, {member.name}: cannot decompress ({problem}); download it again, or extract it"
                ) from None
            with reader:
                yield reader.read


def _stream_extents(archive: Any) -> dict[int, tuple[int, int]]:
    """Where each compressed stream starts in the file, and its size."""
    streams = getattr(getattr(archive, "header", None), "main_streams", None)
    if streams is None:
        return {}
    extents, index = {}, 0
    for stream in streams.unpackinfo.folders:
        start = archive.afterheader + streams.packinfo.packpos + streams.packinfo.packpositions[index]
        extents[id(stream)] = start, streams.packinfo.packsizes[index]
        index += len(stream.packed_indices)
    return extents


class _Window(io.RawIOBase):
    """A stretch of a file, as a file."""

    def __init__(self, file: BinaryIO, start: int, size: int) -> None:
        self.size = size
        self._file, self._start, self._position = file, start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + self._position)
        data = self._file.read(max(0, min(len(buffer), self.size - self._position)))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class _Py7zrReader(io.RawIOBase):
    """LZMA2 and every other method that py7zr knows."""

    def __init__(self, packed: _Window, stream: Any) -> None:
        from py7zr.compressor import SevenZipDecompressor

        self._packed = packed
        # py7zr reads one block on every call, needed or not. Small blocks keep the backlog small.
        self._decompressor = SevenZipDecompressor(stream.coders, packed.size, stream.unpacksizes, None, None, 1 << 16)

    def read(self, size: int = -1) -> bytes:
        data = bytearray()
        while len(data) < size:
            position = self._packed.tell()
            block = self._decompressor.decompress(self._packed, size - len(data))
            if not block and self._packed.tell() == position:
                break
            data += block
        return bytes(data)
