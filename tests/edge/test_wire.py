import base64
import struct
import zlib

import numpy as np
import pytest

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE
from modeswarm_edge.protocol.frame import decode_frame
from modeswarm_edge.protocol.snapshot import decode_snapshot, encode_snapshot
from simulated import centres, learned, message, stream


@pytest.fixture(scope="module")
def good():
    return message(stream(centres(6, 8), 2000))


def resealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


def test_128_prototypes_of_8_channels_fit_in_6_kb(good):
    assert decode_snapshot(good).summary.prototypes.shape == (128, 8)
    assert len(good) <= 6000


def test_a_wide_source_gets_fewer_prototypes_rather_than_a_larger_snapshot():
    assert 0.9 * LARGEST_MESSAGE < len(message(stream(centres(2, 500), 300))) <= LARGEST_MESSAGE


@pytest.mark.parametrize("seed", range(8))
def test_a_snapshot_keeps_its_resolution_at_any_scale_and_beside_a_spike(seed):
    rng = np.random.default_rng(seed)
    noise = 10 ** rng.uniform(-6, 6, 4)
    rows = (stream(centres(3, 4, seed), 1000, seed) + rng.uniform(-1e6, 1e6, 4)) * noise
    rows[1500] += 1e9 * noise
    sent = learned(rows).snapshot()
    got = decode_snapshot(encode_snapshot(sent))
    assert (got.stamp, got.samples, got.channels) == (sent.stamp, 3000, sent.channels)
    ordinary = (np.abs(sent.summary.prototypes - rows[0]) < 1000 * noise).all(axis=1)
    assert (np.abs(got.summary.prototypes - sent.summary.prototypes) / noise)[ordinary].max() < 0.001
    assert np.abs((got.summary.spreads - sent.summary.spreads) / noise).max() < 0.1
    assert got.summary.weights.tolist() == sent.summary.weights.tolist()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda m: m[:5], "truncated"),
        (lambda m: m[:-100], "truncated"),
        (lambda m: m[:200] + bytes([m[200] ^ 1]) + m[201:], "checksum"),
        (lambda m: m * 20, "too large"),
        (lambda m: b'{"temperature": 21}', "not a snapshot"),
        (lambda m: resealed(m[:4] + b"\2" + m[5:-4]), "version 2.*upgrade"),
        (lambda m: resealed(m[:-40]), "shorter than its header"),
        (lambda m: resealed(m), "longer than its header"),
        (lambda m: resealed(m[:-136] + struct.pack("<f", np.nan) + m[-132:-4]), "out of range"),
    ],
)
def test_a_bad_snapshot_is_refused_with_its_cause(good, spoil, cause):
    with pytest.raises(Refusal, match=cause):
        decode_snapshot(spoil(good))


def test_a_frame_is_found_after_other_text(good):
    line = f"boot\x00 MSF1 pumps/b1 {base64.b64encode(good).decode()}"
    assert decode_frame(line) == (("pumps", "b1", "snapshot"), good)
    with pytest.raises(Refusal, match="corrupt"):
        decode_frame(line[:-7])


@pytest.mark.parametrize("name", ["pump7", "a/b", "#", "+", "hall 2.pump", "_host", "%2F", "泵", "$SYS"])
def test_any_name_stays_one_topic_level(name):
    topic = topics.of_device(name, name, topics.SNAPSHOT)
    assert topic.count("/") == 4
    assert not set("+#. ") & set(topic)
    assert topics.parse(topic) == (name, name, "snapshot")
