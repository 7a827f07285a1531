import numpy as np
import pytest

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Windows
from modeswarm_edge.protocol.channels import Channel

EVERY = ["mean", "spread", "peak", "crest", "kurtosis", "bands"]


def test_the_features_of_a_sine():
    windows = Windows([Channel("x", "g")], 800, EVERY)
    [sample] = windows.push(5 + 2 * np.sin(2 * np.pi * 250 / 800 * np.arange(800))[:, None])
    found = {channel.name: value for channel, value in zip(windows.channels, sample, strict=True)}
    rms = 2**0.5
    expected = {"mean": 5, "spread": rms, "peak": 2, "crest": rms, "kurtosis": 1.5}
    expected |= {"band1": 0, "band2": 0, "band3": rms, "band4": 0}
    assert found == pytest.approx({f"x.{name}": value for name, value in expected.items()}, abs=1e-9)


def test_a_flat_window_is_finite():
    assert Windows([Channel("x")], 10, EVERY).push(np.full((10, 1), 0.1))[0] == pytest.approx([0.1] + [0] * 8)


@pytest.mark.parametrize("seed", range(5))
def test_how_rows_are_cut_into_blocks_changes_nothing(seed):
    rng, channels = np.random.default_rng(seed), [Channel("a"), Channel("b")]
    rows, windows = rng.normal(size=(1003, 2)), Windows(channels, 50)
    found = np.vstack([windows.push(part) for part in np.split(rows, np.sort(rng.integers(0, 1003, 40)))])
    whole = rows[:1000].reshape(20, 50, 2)
    assert found == pytest.approx(np.c_[whole.mean(axis=1), whole.std(axis=1)])


def test_an_unknown_feature_is_refused_with_the_choices():
    with pytest.raises(Refusal, match="choose from mean, spread"):
        Windows([Channel("x")], 10, ["median"])


def test_the_flag_for_features_takes_its_window_from_the_config(tmp_path):
    (tmp_path / "edge.toml").write_text("learner.window = 100")
    assert config.load(tmp_path / "edge.toml", learner__features=["peak"]).learner.features == ("peak",)
    with pytest.raises(Refusal, match="add --window"):
        config.load(learner__features=["peak"])
