"""Arrays in .npz files, as NumPy writes them."""

import json
import struct
import zipfile

import numpy as np
import pytest

from input_files import config_reading, read, refusal

VOLUME = np.random.default_rng(6).normal(size=(9, 40, 50))


@pytest.mark.parametrize(("save", "ranks"), [(np.savez, 3), (np.savez_compressed, 2)])
def test_members_are_read(product, tmp_path, save, ranks):
    arrays = {"a": VOLUME, "fortran": np.asfortranarray(VOLUME, ">f4"), "some/mask": VOLUME > 0}
    save(tmp_path / "all.npz", **arrays)
    save(tmp_path / "one.npz", VOLUME)
    inits = [{"file": "all.npz:a"}, {"file": "all.npz", "dataset": "fortran"}, {"file": "all.npz:some/mask"}]
    fields, _ = read(product, *inits, {"file": "one.npz"}, ranks=ranks)
    np.testing.assert_array_equal(fields, [*arrays.values(), VOLUME])


def test_conv_takes_members(product, tmp_path):
    np.savez_compressed(tmp_path / "layer.npz", x=VOLUME, w=np.full((1, 1, 1), 3))
    product.call("conv", "layer.npz:x", "layer.npz:w", "y.npy", "--backend", "reference")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 3 * VOLUME)
    assert "FILE.npz:NAME" in product.call("conv", "layer.npz", "layer.npz:w", "y.npy", expect=2).stderr


def edited(save, change):
    def write(path):
        save(path, a=VOLUME)
        path.write_bytes(change(path.read_bytes()))

    return write


def flipped(data):
    return data[:99999] + bytes([data[99999] ^ 1]) + data[100000:]


def inflated(data):
    size = data.rindex(b"PK\1\2") + 24
    return data[:size] + struct.pack("<I", 4 * 10**9) + data[size + 4 :]


def zipped(name, content, method=zipfile.ZIP_STORED):
    def write(path):
        with zipfile.ZipFile(path, "w", method) as file:
            file.writestr(name, content)

    return write


HUGE = (
    b"\x93NUMPY\1\0\x76\0"
    + b"{'descr': '<f8', 'fortran_order': False, 'shape': (9999, 9999, 9999)}".ljust(118)
)
WRONG = {  # name: (writer, what follows the file's name, words of the message)
    "several": (lambda path: np.savez(path, heat=VOLUME, salt=VOLUME), "", ["heat, salt", "dataset"]),
    "unknown": (lambda path: np.savez(path, heat=VOLUME), ":haet", ["did you mean 'heat'"]),
    "objects": (lambda path: np.savez(path, a=np.array([{}])), "", ["input.npz:a", "Python objects"]),
    "missing": (lambda path: None, ":a", ["input.npz' does not exist"]),
    "cut": (edited(np.savez, lambda data: data[:-30]), "", ["cut short"]),
    "flipped": (edited(np.savez, flipped), "", ["damaged"]),
    "flipped and deflated": (edited(np.savez_compressed, flipped), "", ["damaged"]),
    "huge member": (edited(np.savez_compressed, inflated), "", ["claims 4000000000 bytes"]),
    "huge shape": (zipped("a.npy", HUGE), "", ["[9999, 9999, 9999]", "cut short"]),
    "no npy": (zipped("a.npy", "text"), "", ["not in the .npy format"]),
    "bzip2": (zipped("a.npy", HUGE, zipfile.ZIP_BZIP2), "", ["unpack it"]),
    "model": (zipped("model/data.pkl", "text"), "", ["import numpy, torch", "numpy.save"]),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_archive_gets_one_error(product, tmp_path, name):
    write, member, words = WRONG[name]
    write(tmp_path / "input.npz")
    message = refusal(product, {"file": "input.npz" + member})
    assert [word for word in words if word not in message.replace(str(tmp_path), "")] == [], message
    assert message.count("error:") == 1


def test_check_counts_a_member_that_stays_in_memory(product, tmp_path):
    reports = []
    for save in np.savez, np.savez_compressed:
        save(tmp_path / "in.npz", a=VOLUME.astype("f4"))
        config = config_reading(product, [{"file": "in.npz"}])
        reports.append(json.loads(product.call("check", config, "--backend", "reference", "--json").stdout))
    plain, deflated = reports
    assert (plain["input_bytes"], deflated["input_bytes"]) == (0, 128 + 4 * VOLUME.size)
    assert deflated["memory_bytes_per_rank"] - plain["memory_bytes_per_rank"] == deflated["input_bytes"]
