"""Ops on image files, sound and spectra. Pillow writes the images."""

from __future__ import annotations

import io
import wave
from typing import Any

import numpy as np
import tensorflow as tf
from draw import Arguments, Draw, draws
from PIL import Image

MODES = {
    "JPEG": ["RGB", "RGB", "RGB", "L", "CMYK"],
    "PNG": ["RGB", "RGBA", "L", "LA", "P", "1", "I;16"],
    "GIF": ["P"],
    "BMP": ["RGB", "RGBA", "L"],
}


def pixels(d: Draw, height: int, width: int, channels: int) -> np.ndarray:
    """Gradients and noise."""
    y, x, _ = np.indices((height, width, 1))
    slopes = y * d.ints([channels], -9, 9) + x * d.ints([channels], -9, 9)
    return np.asarray(slopes + d.ints([height, width, channels], 0, d.choice([9, 255])), np.uint8)


def image_file(d: Draw, kind: str, height: int, width: int) -> bytes:
    def picture() -> Any:
        if mode == "I;16":
            return Image.fromarray(d.ints([height, width], 0, 65535).astype(np.uint16))
        image = Image.fromarray(pixels(d, height, width, 4))
        if mode == "P":
            return image.convert("RGB").quantize(d.choice([4, 16, 200]))
        return image.convert(mode)

    mode, options = d.choice(MODES[kind]), Arguments()
    if kind == "JPEG":
        options = {"quality": d.choice([30, 75, 95]), "progressive": d.chance(0.3)}
        options |= {
            "subsampling": d.int(0, 2) * (mode == "RGB"),
            "restart_marker_rows": d.int(0, 1),
        }
    if mode == "P" and d.chance(0.3):
        options["transparency"] = 1
    if kind == "GIF" and d.chance():
        options |= {"save_all": True, "append_images": [picture()]}
    file = io.BytesIO()
    picture().save(file, kind, **options)
    # Of a GIF that is cut short, TensorFlow returns the frames that are whole.
    return file.getvalue()[: file.tell() // 2 if kind != "GIF" and d.chance(0.05) else None]


@draws("DecodeJpeg DecodeAndCropJpeg DecodePng DecodeGif DecodeBmp DecodeImage ExtractJpegShape")
def decode(d: Draw) -> Arguments:
    named = [kind for kind in MODES if kind in d.op.upper()]
    kind = named[0] if named and d.chance(0.9) else d.choice(list(MODES))
    height, width = (d.int(1, 40 if kind == "JPEG" else 9) for _ in range(2))
    given: Arguments = {"contents": image_file(d, kind, height, width)}
    if d.op not in ("DecodeGif", "ExtractJpegShape"):
        given["channels"] = d.choice([0, 0, 3, 3, 1, 4])
    if "Decode" in d.op and "Jpeg" in d.op:
        method = d.choice(["", "INTEGER_FAST", "INTEGER_ACCURATE"])
        given |= {"dct_method": method, "try_recover_truncated": False}
    if d.op == "DecodeJpeg":
        given["ratio"] = d.choice([1, 1, 1, 2, 4, 8])
    if "Crop" in d.op:
        y, x = d.int(0, height - 1), d.int(0, width - 1)
        given["crop_window"] = [y, x, d.int(1, height - y), d.int(1, width - x)]
    return given


@draws("EncodeJpeg")
def encode_jpeg(d: Draw) -> Arguments:
    channels = d.choice([1, 3, 3])
    image = pixels(d, d.int(1, 24), d.int(1, 24), channels)
    layout = d.choice(["", "rgb" if channels == 3 else "grayscale"])
    return {"image": image, "format": layout, "quality": d.choice([0, 50, 95, 100])}


@draws("EncodePng", unspecified=[0])
def encode_png(d: Draw) -> None:
    """The bytes are the compressor's own, so compare what they decode to."""
    image = d.values([d.int(1, 6), d.int(1, 6), d.int(1, 4)], 0, 65535)
    d.run("DecodePng", contents=d.call(image=image, compression=d.int(-1, 9)), dtype=d.dtype)


@draws("DecodeWav", slack=0)
def decode_wav(d: Draw) -> Arguments:
    file, channels, width = io.BytesIO(), d.int(1, 3), 1 if d.chance(0.05) else 2
    with wave.open(file, "wb") as sound:
        sound.setparams((channels, width, d.choice([8000, 96000]), 0, "NONE", ""))
        sound.writeframes(d.random.randbytes(2 * channels * d.int(0, 9)))
    desired = {f"desired_{what}": d.choice([-1, d.int(1, 5)]) for what in ("channels", "samples")}
    return {"contents": file.getvalue()[: -3 if d.chance(0.05) else None]} | desired


@draws("EncodeWav")
def encode_wav(d: Draw) -> Arguments:
    return {"audio": d.values(d.shape(2, 2), -1.2, 1.2), "sample_rate": d.choice([8000, 96000])}


@draws("AudioSpectrogram")
def spectrogram(d: Draw) -> Arguments:
    framing = {"window_size": d.choice([2, 5, 16, 30]), "stride": d.choice([1, 7, 40])}
    return {"input": d.values([d.int(0, 90), d.int(1, 2)], -1, 1)} | framing


@draws("Mfcc")
def mfcc(d: Draw) -> Arguments:
    return {
        "spectrogram": d.values([d.int(1, 2), d.int(0, 3), d.choice([2, 33, 129])], 0, 50),
        "sample_rate": d.choice([4000, 8000, 16000, 44100]),
        "lower_frequency_limit": d.choice([0.0, 20.0, 300.0]),
        "filterbank_channel_count": d.choice([13, 40]),
        "dct_coefficient_count": d.int(1, 13),
    }


@draws(
    " ".join(f"{kind}FFT{rank}" for kind in ("", "I", "R", "IR") for rank in ("", "2D", "3D")),
    slack=3,
)
def fft(d: Draw) -> Arguments:
    rank = int(d.op[-2]) if d.op.endswith("D") else 1
    lengths = [d.choice([1, 2, 3, 4, 5, 8, 17][: 8 - rank]) for _ in range(rank)]
    stored = [length + d.choice([0, 0, 2]) for length in lengths]
    if d.op.startswith("IR") and d.chance():
        stored[-1] = lengths[-1] // 2 + 1
    if "R" not in d.op:
        return {"input": d.values(d.shape(0, 1) + stored, -1, 1)}
    d.types["Treal"] = tf.as_dtype(d.types["Tcomplex"]).real_dtype
    return {"input": d.values(d.shape(0, 1) + stored, -1, 1), "fft_length": lengths}
