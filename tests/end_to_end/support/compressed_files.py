"""For scripts/check-wheel: a volume under each compression that the wheel must read, and weights."""

import h5py
import numpy as np
from PIL import Image

random = np.random.default_rng(1)
volume = random.integers(0, 256, (6, 16, 24), dtype=np.uint8)
np.save("weights.npy", random.normal(size=(3, 3, 3)))

first, *others = map(Image.fromarray, volume)
for codec in "tiff_lzw", "tiff_adobe_deflate", "packbits", "lzma", "zstd", "jpeg":
    first.save(f"compressed-{codec}.tif", save_all=True, append_images=others, compression=codec)
for codec in "gzip", "szip":
    with h5py.File(f"compressed-{codec}.h5", "w") as file:
        file.create_dataset("volume", data=volume // 64, compression=codec)
np.savez_compressed("compressed-deflate.npz", volume)
