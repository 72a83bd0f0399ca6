"""Small datasets whose bytes depend on no library, because the recorded runs hold their digests."""

import hashlib
import struct
import zlib

import numpy as np

COLOURS = {"bus": (150, 130, 30), "car": (150, 70, 50), "cat": (70, 110, 110), "dog": (50, 80, 140)}


def photos(root, count=15):
    """One folder per class."""
    for name, colour in COLOURS.items():
        for number in range(count):
            write_photo(root / name / f"{number:02}.png", colour, seed=f"{root.name} {name} {number}")


def tree(file):
    file.write_bytes(b"class,group\nbus,vehicle\ncar,vehicle\ncat,animal\ndog,animal\n")


def train_and_dev(root):
    photos(root / "train", 10)
    photos(root / "dev", 3)


def masks(root, parts=("",), count=10):
    """images/, masks/ and classes.txt, with ``count`` pairs in each of the subfolders ``parts``."""
    for part in parts:
        for number in range(count):
            seed = f"{part} {number}"
            mask = (noise(seed, 4, 4) % 3).repeat(8, 0).repeat(8, 1)
            pixels = np.array([*COLOURS.values()], np.uint8)[mask] + noise(seed, 32, 32, 3) // 4
            mask[:2] = 255
            write_png(root / "images" / part / f"{part}{number:02}.png", pixels)
            write_png(root / "masks" / part / f"{part}{number:02}.png", mask)
    (root / "classes.txt").write_bytes(b"sand\nbrick\nwater\n")


def write_scan(file):
    """As nuScenes stores one: x, y, z, intensity and ring."""
    points = noise("scan", 200, 5) // [4, 4, 64, 1, 8] - [32, 32, 2, 0, 0]
    file.parent.mkdir(parents=True, exist_ok=True)
    points.astype("<f4").tofile(file)


def write_photo(file, colour, seed):
    tint = noise(f"tint {seed}", 3) // 5
    write_png(file, np.array(colour, np.uint8) + tint + noise(seed, 16, 20, 3) // 5)


def write_png(file, pixels):
    """Grey or RGB, in one block that is stored, since compressors differ."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    header = struct.pack(">IIBB3x", pixels.shape[1], pixels.shape[0], 8, 2 if pixels.ndim == 3 else 0)
    block = b"\x78\x01\x01" + struct.pack("<HH", len(rows), len(rows) ^ 0xFFFF) + rows
    chunks = [b"IHDR" + header, b"IDAT" + block + struct.pack(">I", zlib.adler32(rows)), b"IEND"]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))


def noise(seed, *shape):
    data = hashlib.shake_128(seed.encode()).digest(int(np.prod(shape)))
    return np.frombuffer(data, np.uint8).reshape(shape)
