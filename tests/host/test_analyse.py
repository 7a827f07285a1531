"""`analyse`. The streams are simulated unless a test says not."""

import json

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest

from modeswarm_host import analyse
from simulated import stream

MIDDLES = np.array([[0, 2.0], [40, 20]])


def pump(count=10, seed=0, start="2026-03-02T00:00", zone="Europe/Berlin"):
    rows = stream(np.tile(MIDDLES, (count, 1)), 100, seed).round(3)
    return pd.DataFrame(rows, pd.date_range(start, periods=len(rows), freq="min", tz=zone), ["flow", "kW"])


def test_files_and_every_kind_of_table_give_what_the_command_prints(command, tmp_path):
    frame = pump()
    frame.to_csv(tmp_path / "pump.csv", index_label="time")
    printed = json.loads(command("modeswarm", "replay", tmp_path / "pump.csv", "--json").stdout)
    with_column = frame.reset_index(names="Timestamp")
    as_text = with_column.astype({"Timestamp": str})
    for data in (
        tmp_path / "pump.csv",
        frame,
        with_column,
        as_text,
        polars.from_pandas(with_column),
        pyarrow.table(with_column),
    ):
        result = analyse({"pump": data})
        assert result.modes.to_pylist() == printed["details"]
        assert result.usage().drop_columns("name").to_pylist() == printed["usage"]
        assert result.rows["time"].to_pandas().tolist() == frame.index.tolist()


def test_the_tables_agree_with_each_other_and_with_the_rows():
    frame = pump()
    result = analyse({"a": frame, "b": pump(seed=1)}, rules={"Upper half": "flow > 40"})
    rows, stays, modes = (table.to_pandas() for table in (result.rows, result.stays, result.modes))
    assert (rows["name"][: len(frame)] == "Upper half").tolist() == (frame["flow"] > 40).tolist()
    plain = (60.0 * rows.groupby("name").size()).to_dict()
    for table in (stays, result.usage().to_pandas(), result.usage(by="day").to_pandas()):
        assert table.groupby("name")["seconds"].sum().to_dict() == pytest.approx(plain)
    assert modes.set_index("name")["share"].to_dict() == pytest.approx(
        rows["name"].value_counts(normalize=True).to_dict()
    )
    assert stays.query("device == 'a'")["energy_kwh"].sum() == pytest.approx(frame["kW"].sum() / 60)
    assert result.usage(by="day")["start"].to_pylist()[:2] == [
        frame.index[0].timestamp(),
        frame.index[1440].timestamp(),
    ]


def test_each_input_row_has_its_row_in_the_order_of_the_input():
    frame = pump().astype({"kW": object})
    frame.iloc[5] = None
    frame.iloc[7, 1] = "ERR"
    for given in (frame, frame[::-1], frame.reset_index(drop=True)):
        modes = analyse(given).rows["mode"].to_numpy()
        assert (modes == -1).tolist() == given["flow"].isna().tolist()
        assert pd.Series(modes).groupby((given["flow"] > 20).to_numpy()).nunique().tolist() == [2, 1]


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_exports_are_the_whole_log(tmp_path, seed):
    rng, log = np.random.default_rng(seed), pump()
    cuts = [0, *sorted(rng.integers(100, 1900, 3)), 2000]
    exports = [log[max(0, cuts[n] - rng.integers(0, 300)) : cuts[n + 1]] for n in range(4)]
    exports += [pd.concat([log[200:400], log[900:1100]]), log[1500:1501]]  # with a gap, and of one row
    for number, export in zip(rng.permutation(len(exports)), exports, strict=True):
        export.to_csv(tmp_path / f"{number}.csv", index_label="time")
    whole, pieced = analyse({"pump": log}), analyse({"pump": tmp_path})
    assert pieced.usage().to_pylist() == whole.usage().to_pylist()
    rows = pieced.rows.to_pandas()
    assert len(rows) == sum(map(len, exports))
    assert rows["mode"].tolist() == whole.rows.to_pandas().set_index("time")["mode"][rows["time"]].tolist()


def test_a_baseline_gives_alarms():
    later = pump(seed=1)
    later.iloc[720:780, 1] += 9
    result = analyse(later, baseline=pump(30))
    [alarm] = result.alarms.to_pylist()
    assert (alarm["reason"][:4], 60 * sum(result.rows["alarm"].to_pylist())) == ("kW 3", alarm["end"] - alarm["start"])
    assert len(analyse(later).alarms) == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: analyse(np.zeros((9, 2))), "a ndarray such as this holds no recording"),
        (lambda: analyse({}), "holds no recording"),
        (lambda: analyse("nowhere.csv"), "no file or folder"),
        (lambda: analyse(pump(), channels=["flwo"]), 'the table "data": .*no field "flwo"'),
        (lambda: analyse({"a": pump(), "b": pump()[:0]}), 'the table "b"'),
        (lambda: analyse(pump(), rules={"Off": "flow ~ 5"}), "is no condition"),
        (lambda: analyse(pump().reset_index(drop=True)).usage(by="day"), "has no dates"),
        (lambda: analyse(pump()).usage(by="year"), "choose from hour"),
    ],
)
def test_a_mistake_is_a_value_error_that_names_it(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_rule_is_obeyed_on_every_row_of_the_real_solar_heater(shared):
    file = min((shared / "data/machines/solar_thermal").glob("*.csv.gz"))
    result, readings = analyse(file, rules={"Hot": "sensor1_c > 50"}), pd.read_csv(file)["sensor1_c"]
    assert (result.rows["name"].to_pandas() == "Hot").tolist() == (readings > 50).tolist()
