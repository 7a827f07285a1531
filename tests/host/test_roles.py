"""A group keeps its channels' roles, and no upload takes the host down. The logs are simulated."""

import gzip
import io
import os
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

from modeswarm_edge.errors import Refusal
from modeswarm_host.readings.contained import contained
from plant import Plant, true_log
from programs import wait_for


def kilowatt_hours(web):
    return sum(row["energy_kwh"] or 0 for row in web.get("/api/usage").json()["usage"])


def test_a_role_reaches_the_earlier_files_and_next_months(site):
    times = pd.date_range("2026-01-01", periods=1200, freq="h", tz="UTC", name="time")
    used = np.tile(np.repeat([0.25, 4.0], 12), 50)
    log = pd.DataFrame({"temp": np.random.default_rng(0).normal(10 * used), "Z1": 500 + used.cumsum()}, times)
    site.upload("press.csv", log[:600].to_csv())
    assert [(each["name"], each["role"]) for each in site.settled()["channels"]] == [("temp", "reading")]
    site.web.put("/api/knowledge", json={"roles": {"Z1": "meter"}, "units": {"Z1": "kWh"}}).raise_for_status()
    wait_for(lambda: site.settled() and kilowatt_hours(site.web) == pytest.approx(used[1:600].sum()))
    preview = site.upload("february.csv", log[599:].to_csv(), device="press", preview=True).json()
    assert preview["roles"][1] == {"name": "Z1.rate", "unit": "kW", "role": "meter"}
    assert preview["balance"] == ["601 rows read = 601 used", "600.00 h in all = 600.00 h known"]
    site.upload("february.csv", log[599:].to_csv(), device="press")
    site.settled()
    assert kilowatt_hours(site.web) == pytest.approx(used[1:].sum())


def test_a_role_reaches_a_live_feed(broker, keep, tmp_path):
    log = true_log(0, 1200).drop(columns="kW").assign(Z1=lambda log: 500 + (log["flow"].abs() / 10).cumsum().round(3))
    plant = keep(Plant(broker, tmp_path, log))
    plant.feed(slice(0, 600))
    plant.settled()
    plant.tell(roles={"Z1": "meter"}, units={"Z1": "kWh"})
    wait_for(lambda: plant.feed(slice(fed := plant.is_fed.sum(), fed + 5)) or "Z1.rate" in plant.ask("fleet")["energy"])
    plant.feed(slice(plant.is_fed.sum(), 1200))
    wait_for(lambda: kilowatt_hours(plant.web) > log["Z1"].iloc[1150] - log["Z1"].iloc[1000], 20)


def test_a_live_machine_keeps_its_hours_and_energy_while_a_sensor_is_blank(broker, keep, tmp_path):
    log = true_log(0, 1500)
    log.iloc[700:900, 2] = np.nan
    plant = keep(Plant(broker, tmp_path, log))
    plant.feed(slice(0, 1500))
    plant.settled()
    plant.tell({"Off": "kW < 10", "On": "kW >= 10"})
    plant.assert_exact()


def workbook_with(cell):
    book, saved, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["time", "kW"])
    book.save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(changed, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", b"<row>" + cell + b"</row></sheetData>"))
    return changed.getvalue()


def parquet_of_one_text():
    file, column = io.BytesIO(), pyarrow.DictionaryArray.from_arrays(np.zeros(30_000_000, np.int8), ["x" * 200])
    pyarrow.parquet.write_table(pyarrow.table({"note": column}), file, compression="zstd", store_schema=False)
    return file.getvalue()


def test_no_upload_takes_the_host_down(site):
    files = {
        "far.xlsx": workbook_with(b'<c s="0" r="XFD1000000"><v>1</v></c>'),
        "prefixed.xlsx": workbook_with(b'<x:c xmlns:x="x" r="XFD1000000"><x:v>1</x:v></x:c>'),
        "text.parquet": parquet_of_one_text(),
        "bomb.csv.gz": gzip.compress(b"a,b\n") + gzip.compress(b"1,2\n" * 5_000_000) * 95,
    }
    for name, content in files.items():
        refused = site.upload(name, content)
        assert refused.status_code == 422, refused.text
    assert site.web.get("/health").status_code == 200


def test_a_reader_that_crashes_is_only_a_refusal():
    with pytest.raises(Refusal, match="could not be read within"):
        contained(os.abort)
