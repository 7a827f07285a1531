"""The page in Chromium."""

import time

import numpy as np
import pytest
from playwright.sync_api import expect

from plant import Plant, true_log
from programs import chromium
from simulated import centres, dated_csv, fleet, stream, write_csv

THREE = centres(3, 3)
MARKUP = "<img src=x onerror=alert(1)></script>"
expect.set_options(timeout=60_000)


@pytest.fixture
def page(keep):
    """Fails the test if the page raises an error, opens a dialog or asks another server for anything."""
    page, faults = keep(chromium()), []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog))
    page.on("request", lambda r: r.url.startswith(("http://127.0.0.1:", "file:", "data:")) or faults.append(r.url))
    yield page
    assert not faults


def test_from_no_devices_to_named_modes(site, page, broker):
    page.goto(site.url)
    expect(page.locator("#empty")).to_contain_text(f"modeswarm-edge run /dev/ttyUSB0 --broker {broker.url}")
    site.learn(fleet(THREE))
    expect(page.locator("#count h1")).to_have_text("3 operating modes")
    expect(page.locator(".roster tbody tr")).to_have_count(4)
    expect(page.locator("#map .annotation")).to_have_count(3)

    page.get_by_role("button", name="Rename Mode 2").focus()
    page.keyboard.press("Enter")
    page.keyboard.type("Idle\n")
    expect(page.locator(".mode h3")).to_have_text(["Mode 1", "Idle", "Mode 3"])
    page.get_by_role("button", name="Accept all").click()
    expect(page.locator("#attention")).to_contain_text("Nothing needs attention")
    page.get_by_role("button", name="Coarser").click()
    expect(page.locator("#events")).to_contain_text("merged into")
    page.get_by_role("button", name="Back to the best count").click()
    expect(page.locator(".mode h3")).to_have_text(["Mode 1", "Idle", "Mode 3"])
    page.get_by_role("button", name="Merge Idle").click()
    page.get_by_role("checkbox", name="Mode 1").check()
    page.locator("dialog").get_by_role("button", name="Merge").click()
    expect(page.locator(".mode h3")).to_have_text(["Idle", "Mode 3"])
    page.get_by_role("button", name="What you know").click()
    page.get_by_label("Condition").fill("flwo < 5")
    page.get_by_label("The mode's name").fill("Off")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("dialog")).to_contain_text('there is no channel "flwo"')
    page.get_by_label("Condition").fill("")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Undo: 2 modes were merged into Idle").click()
    expect(page.locator(".mode h3")).to_have_text(["Mode 1", "Idle", "Mode 3"])
    page.get_by_label("Across").select_option("channel x2")
    expect(page.locator("#map .xtitle")).to_have_text("x2")

    page.locator(".roster").get_by_role("link", name="pump3").click()
    expect(page.locator("#device")).to_contain_text("600")
    page.get_by_role("button", name="Forget this device").click()
    page.get_by_role("button", name="Forget", exact=True).click()
    expect(page.locator(".roster tbody tr")).to_have_count(3)


def test_names_stay_text_and_fit_a_phone_in_the_dark(site, page):
    site.learn({MARKUP: stream(THREE, 400)}, header=[MARKUP, "b", "c"], group=MARKUP)
    site.web.patch("/api/modes/1", json={"name": MARKUP})
    page.emulate_media(color_scheme="dark")
    page.goto(site.url)
    expect(page.locator(".mode h3").first).to_have_text(MARKUP)
    expect(page.locator("#map .annotation").first).to_contain_text(MARKUP[:20])
    page.set_viewport_size({"width": 360, "height": 740})
    page.reload()
    expect(page.locator("#map .annotation").first).to_contain_text(MARKUP[:10])
    assert page.locator("img").count() == 0
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
    dark = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
    page.get_by_role("button", name="Theme").click()
    expect(page.locator("body")).not_to_have_css("background-color", dark)
    page.locator(".roster").get_by_role("link", name=MARKUP).click()
    expect(page.locator("#device h1")).to_have_text(MARKUP)


def test_a_report_is_the_same_picture_in_one_file(command, page, tmp_path):
    for name, rows in fleet(THREE).items():
        write_csv(tmp_path / "fleet" / f"{name}.csv", rows, [MARKUP, "b", "c"])
    command("modeswarm", "replay", tmp_path / "fleet", "--report", tmp_path / "report.html", check=True)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#count h1")).to_have_text("3 operating modes")
    expect(page.locator("#map .annotation")).to_have_count(3)
    expect(page.locator(".mode th").first).to_have_text(MARKUP)
    page.get_by_label("Find a device").fill("pump2")
    expect(page.locator("svg.lane")).to_have_count(1)
    expect(page.locator("svg.lane path")).to_have_count(2)


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("width", [1280, 360])
def test_from_dropped_recordings_to_hours_and_alarms(site, page, tmp_path, width, theme):
    def add(name, rows):
        page.locator("#files").set_input_files(dated_csv(tmp_path / name, rows, ["flow", "amps"], time.time() - 7200))
        expect(page.locator("dialog .files")).to_contain_text(f"{len(rows):,} rows")
        page.get_by_role("button", name="Add", exact=True).click()
        expect(page.locator("dialog")).to_be_hidden()

    def fits():
        return page.evaluate("() => document.documentElement.scrollWidth") <= width

    off_and_on = np.array([[0, 2.0], [40, 20]])
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=theme)
    page.goto(site.url)
    expect(page.locator("#empty")).to_be_visible()
    add("good.csv", stream(np.tile(off_and_on, (30, 1)), 100))
    expect(page.locator("#count h1")).to_have_text("2 operating modes")
    page.get_by_role("button", name="Accept all").click()
    expect(page.locator("#attention")).to_contain_text("Nothing needs attention")
    later = stream(np.tile(off_and_on, (10, 1)), 100, seed=1)
    later[720:780, 1] += 9
    add("later.csv", later)
    expect(page.locator("svg.lane")).to_have_count(2)
    assert fits()

    page.locator("#views").get_by_role("link", name="Hours").click()
    expect(page.locator("#hours h2").first).to_contain_text("Time in each mode")
    expect(page.locator("#hours")).to_contain_text("Which mode follows which")
    assert fits()

    page.locator("#views").get_by_role("link", name="Alarms").click()
    page.reload()  # each view has its own link
    alarm = page.locator("li.alarm")
    expect(alarm).to_contain_text("amps")
    expect(alarm.locator("svg path").first).to_be_visible()
    alarm.get_by_role("button", name="Acknowledge").click()
    page.locator("dialog").get_by_role("textbox").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(alarm).to_contain_text(f"Acknowledged: {MARKUP}")
    assert fits()


def drag(page, start, end):
    """Across the plot. Each point is a share of its width and of its height."""
    page.locator("#plot").scroll_into_view_if_needed()
    area = page.locator("#plot .draglayer .xy .nsewdrag").bounding_box()
    page.mouse.move(area["x"] + start[0] * area["width"], area["y"] + start[1] * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + end[0] * area["width"], area["y"] + end[1] * area["height"], steps=5)
    page.mouse.up()


def test_a_mode_is_taught_on_the_plot_and_undone(site, page, tmp_path):
    rows = stream(np.array([[10, 20.0], [40, 20], [70, 50], [40, 20], [10, 20]]), 600)
    recording = dated_csv(tmp_path / "a.csv", rows, ["flow", MARKUP], 1_772_438_400)
    site.upload("pump.csv", recording.read_bytes(), timezone="Asia/Tokyo")
    site.settled()
    page.goto(f"{site.url}/#device=pump")
    expect(page.locator("#plot .infolayer .legend")).to_contain_text("Running, flow 70")
    expect(page.locator("#plot")).to_contain_text(MARKUP)
    expect(page.locator("#timeline h2")).to_contain_text("5:00:00 PM")  # in Tokyo
    expect(page.locator("#trend-plot .scatterlayer .trace")).to_have_count(1)

    page.get_by_label("What a drag does").select_option("mark")
    drag(page, (0.45, 0.2), (0.55, 0.2))
    page.get_by_label("The mode's name").fill("Boost")
    expect(page.locator("dialog")).to_contain_text("Boost is where")
    expect(page.locator("dialog tr", has_text="Boost")).to_contain_text("10 min")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#plot .infolayer .legend")).to_contain_text("Boost")

    page.get_by_label("What a drag does").select_option("threshold")
    page.get_by_label("The threshold's channel").select_option("flow")
    page.get_by_label("Side").select_option("<")
    page.get_by_label("Threshold", exact=True).fill("25")
    page.get_by_label("Threshold", exact=True).press("Enter")
    expect(page.locator("#threshold-hours")).to_contain_text("takes 20 min")
    page.get_by_role("button", name="Make it a mode").click()
    page.get_by_label("The mode's name").fill("Low")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#edits")).to_contain_text("Low is where flow < 25")
    page.get_by_role("button", name="Undo: pump was in Boost").click()
    expect(page.locator("#plot .infolayer .legend")).not_to_contain_text("Boost")

    page.get_by_label("What a drag does").select_option("zoom")
    drag(page, (0.5, 0.2), (0.54, 0.2))
    expect(page.locator("#plot .scatterlayer .point").first).to_be_visible()  # single rows
    assert page.locator("img").count() == 0


def test_a_bad_file_stops_no_other_and_months_step_by_the_calendar(site, page, tmp_path):
    (tmp_path / "bad.csv").write_text("no\nreadings\nhere\n")
    times = np.datetime64("2026-01-01T00:00") + 30 * np.arange(48 * 90)
    lines = (f"{time},{2 + 10 * (n % 48 >= 36) + n % 7 / 10}" for n, time in enumerate(times))
    (tmp_path / "press.csv").write_text("\n".join(["time,kW", *lines]))
    page.goto(site.url)
    page.locator("#files").set_input_files([tmp_path / "bad.csv", tmp_path / "press.csv"])
    expect(page.locator("dialog .spark")).to_be_visible()
    page.get_by_label("Time zone").fill("Asia/Tokyo")
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("dialog")).to_contain_text("1 of 2 files added")
    page.get_by_role("button", name="Cancel").click()

    page.locator("#views").get_by_role("link", name="Hours").click()
    page.get_by_role("button", name="Asia/Tokyo").click()
    page.get_by_label("The price of a kWh").fill("0.5")
    page.get_by_role("button", name="Save").click()
    site.settled(site.fleet()["group"])
    page.reload()  # so that its links lead to the months of the hours that it now has
    page.get_by_role("link", name="Month", exact=True).click()
    totals = page.locator("#hours .card").first
    expect(totals).to_contain_text("March 2026")
    expect(totals).to_contain_text("the time before: February 2026")
    expect(totals).to_contain_text("186 h168 h")
    expect(totals).to_contain_text("Cost")
    expect(page.locator("#cycles h2")).to_have_text("31 cycles")
    page.get_by_role("button", name="Earlier").click()
    expect(totals).to_contain_text("the time before: January 2026")


def test_a_live_machine_shows_its_archive_and_a_channel_is_given_its_old_name(page, broker, keep, tmp_path):
    plant = keep(Plant(broker, tmp_path, true_log(0)))
    plant.feed(slice(0, 1000))
    plant.settled()
    plant.tell({"Off": "flow < 10"}, limits=["kW > 62.5"], timezone="UTC")
    plant.change_columns(kW="kW", temp="temp", flow=MARKUP)
    plant.feed(slice(1000, 2000))
    page.goto(str(plant.web.base_url))
    expect(page.locator("#attention")).to_contain_text("no longer has flow")
    page.get_by_role("button", name="It was renamed").click()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#edits")).to_contain_text(f"{MARKUP} is the old flow")
    expect(page.locator("#attention")).not_to_contain_text("no longer has")
    page.locator(".roster").get_by_role("link", name="pump").click()
    expect(page.locator("#device")).to_contain_text("since Mar 22, 2026, 0.1 MB")
    expect(page.locator("#alarms")).to_contain_text("found afterwards")


def test_a_meter_is_named_under_channels_and_the_weather_is_added_as_context(site, page, tmp_path):
    used = np.tile(np.repeat([1, 20], 100), 10)
    rows = np.c_[stream(used[:, None], 1), 500 + used.cumsum()]
    site.upload("press.csv", dated_csv(tmp_path / "a.csv", rows, ["temp", "Z1"], 1_772_438_400).read_bytes())
    page.goto(site.url)
    page.get_by_role("button", name="Channels…").click()
    page.get_by_label("Column", exact=True).last.fill("Z1")
    page.get_by_label("The unit of that column").fill("Wh")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".mode").first).to_contain_text("Z1.rate")
    weather = dated_csv(tmp_path / "weather.csv", np.sin(np.arange(2000) / 99)[:, None], ["value"], 1_772_438_400)
    page.locator("#files").set_input_files(weather)
    expect(page.locator("dialog .files")).to_contain_text("2,000 rows read = 2,000 used")
    expect(page.locator("dialog .files")).to_contain_text("seems to be the weather")
    page.get_by_label("context for all").check()
    page.get_by_role("button", name="Add", exact=True).click()
    page.locator(".roster").get_by_role("link", name="press").click()
    expect(page.locator("#device")).to_contain_text("weather: context")
