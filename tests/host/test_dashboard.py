"""The page in Chromium."""

import re
import time
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from machines import SHIFTS, compressor, washer
from plant import Plant, true_log
from programs import ROOT, chromium, wait_for
from simulated import centres, dated_csv, fleet, stream, write_csv

THREE = centres(3, 3)
MARKUP = "<img src=x onerror=alert(1)></script>"
expect.set_options(timeout=20_000)


@pytest.fixture
def page(keep):
    """Fails the test if the page raises an error, opens a dialog or asks another server for anything."""
    page, faults = keep(chromium()), []
    page.set_default_timeout(20_000)
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog))
    page.on(
        "request", lambda r: r.url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")) or faults.append(r.url)
    )
    yield page
    assert not faults


def open_tab(page, name):
    page.locator("#views").get_by_role("link", name=name).click()


def test_from_no_devices_to_named_modes(site, page, broker):
    page.goto(site.url)
    expect(page.locator("#empty")).to_contain_text(f"modeswarm-edge run /dev/ttyUSB0 --broker {broker.url}")
    first, *others = fleet(THREE).items()
    site.learn(dict([first]))  # the modes are numbered by the first count, so it must not depend on the timing
    site.learn(dict(others))
    expect(page.locator(".roster tbody tr")).to_have_count(4)
    expect(page).to_have_title(re.compile("3 modes"))
    page.get_by_role("button", name="Accept all").click()
    expect(page.locator("#attention")).to_contain_text("Nothing needs attention")
    open_tab(page, "Modes")
    expect(page.locator("#count h1")).to_have_text("3 operating modes")
    expect(page.locator("#map .legendtext")).to_have_count(3)

    page.get_by_role("button", name="Rename Mode 2").focus()
    page.keyboard.press("Enter")
    page.keyboard.type("Idle\n")
    expect(page.locator(".mode h3")).to_have_text(["Idle", "Mode 3", "Mode 1"])
    page.get_by_role("button", name="Coarser").click()
    expect(page.locator("#events")).to_contain_text("merged into")
    page.get_by_role("button", name="Back to the suggested modes").click()
    expect(page.locator(".mode h3")).to_have_text(["Idle", "Mode 3", "Mode 1"])
    page.get_by_role("button", name="Merge Idle").click()
    page.get_by_role("checkbox", name="Mode 3").check()
    page.locator("dialog").get_by_role("button", name="Merge").click()
    expect(page.locator(".mode h3")).to_have_text(["Mode 1", "Idle"])
    page.get_by_role("button", name="Rules for modes").click()
    page.get_by_label("Condition").fill("flwo < 5")
    page.get_by_label("The mode's name").fill("Off")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("dialog")).to_contain_text('there is no channel "flwo"')
    page.get_by_label("Condition").fill("")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Undo: Idle and Mode 3 were merged").click()
    expect(page.locator(".mode h3")).to_have_text(["Idle", "Mode 3", "Mode 1"])
    page.get_by_label("Across").select_option("channel x2")
    expect(page.locator("#map .xtitle")).to_have_text("x2")

    open_tab(page, "Overview")
    page.locator(".roster").get_by_role("link", name="pump3").click()
    expect(page.locator("#device")).to_contain_text("600")
    page.get_by_role("button", name="Forget this machine").click()
    page.get_by_role("button", name="Forget", exact=True).click()
    expect(page.locator(".roster tbody tr")).to_have_count(3)


def test_names_stay_text_and_fit_a_phone_in_the_dark(site, page):
    site.learn({MARKUP: stream(THREE, 400)}, header=[MARKUP, "b", "c"], group=MARKUP)
    site.web.patch("/api/modes/1", json={"name": MARKUP})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{site.url}/#view=modes")
    expect(page.locator(".mode h3", has_text=MARKUP)).to_have_count(1)
    expect(page.locator("#map .legendtext").first).to_contain_text(MARKUP)
    page.set_viewport_size({"width": 360, "height": 740})
    page.reload()
    expect(page.locator("#map .legendtext").first).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
    dark = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
    page.get_by_role("button", name="Theme").click()
    expect(page.locator("body")).not_to_have_css("background-color", dark)
    expect(page.locator("#map .legendtext").first).to_have_css("fill", "rgb(23, 32, 46)")
    open_tab(page, "Overview")
    page.locator(".roster").get_by_role("link", name=MARKUP).click()
    expect(page.locator("#device h1")).to_have_text(MARKUP)


def test_a_dialog_saves_only_to_the_group_that_it_was_opened_for(site, page):
    for group in ("fans", "pumps"):
        site.learn({f"{group}1": stream(THREE, 400)}, group=group)
        page.goto(f"{site.url}/#view=modes&group={group}")
        expect(page).to_have_title(re.compile(f"{group} · 3 modes"))
    page.get_by_role("button", name="Rename Mode 2").click()
    page.go_back()
    expect(page).to_have_title(re.compile("fans"))
    page.locator("dialog input").fill("Idle")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("dialog")).to_contain_text("Go back to save this")
    page.go_forward()
    expect(page).to_have_title(re.compile("pumps"))
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".mode h3", has_text="Idle")).to_have_count(1)
    assert "Idle" not in site.web.get("/api/fleet", params={"group": "fans"}).text


def test_like_machines_workbooks_are_shown_joined_and_offered_one_group(site, page, tmp_path):
    times = pd.date_range("2026-03-01", periods=600, freq="min")
    for number in (1, 2):
        with pd.ExcelWriter(tmp_path / f"chiller{number}.xlsx") as book:
            for name, values in zip(("volts", "kW"), stream(centres(2, 2), 300, seed=number).T, strict=True):
                pd.DataFrame({"time": times, f"CH{number}_{name}": values}).to_excel(book, sheet_name=name, index=False)
    page.goto(site.url)
    page.locator("#files").set_input_files(sorted(tmp_path.glob("*.xlsx")))
    expect(page.locator("dialog .files")).to_contain_text("The energy is that of CH2_kW")
    expect(page.locator("dialog .files")).to_contain_text("the sheets volts, kW are joined")
    assert len({each.input_value() for each in page.locator("dialog [name=group]").all()}) == 1


def test_a_report_is_the_same_picture_in_one_file(command, page, tmp_path):
    for name, rows in fleet(THREE).items():
        write_csv(tmp_path / "fleet" / f"{name}.csv", rows, [MARKUP, "b", "c"])
    command("modeswarm", "replay", tmp_path / "fleet", "--report", tmp_path / "report.html", check=True)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#count h1")).to_have_text("3 operating modes")
    expect(page.locator("#map .legendtext")).to_have_count(3)
    expect(page.locator(".mode th").first).to_have_text(MARKUP)
    page.get_by_label("Find a machine").fill("pump2")
    expect(page.locator("#timeline .ytick")).to_have_text(["pump2"])
    expect(page.locator("#timeline .legendtext")).to_have_count(2)


@pytest.mark.parametrize(("width", "theme"), [(1280, "light"), (360, "dark")])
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
    page.get_by_role("button", name="Accept all").click()
    expect(page.locator("#attention")).to_contain_text("Nothing needs attention")
    later = stream(np.tile(off_and_on, (10, 1)), 100, seed=1)
    later[720:780, 1] += 9
    add("later.csv", later)
    expect(page.locator("#timeline .ytick")).to_have_count(2)
    assert fits()

    page.locator("#views").get_by_role("link", name="Hours").click()
    expect(page.locator("#hours h2").first).to_contain_text("Time in each mode")
    expect(page.locator("#hours")).to_contain_text("Which mode follows which")
    assert fits()

    page.locator("#views").get_by_role("link", name="Alarms").click()
    page.reload()  # each view has its own link
    alarm = page.locator("#alarms li.alarm")
    expect(alarm).to_contain_text("amps")
    expect(alarm.locator("svg .js-line").first).to_be_visible()
    alarm.get_by_role("button", name="Acknowledge").click()
    page.locator("dialog").get_by_role("textbox").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(alarm).to_contain_text(f"Acknowledged: {MARKUP}")
    assert fits()


def drag(page, start, end, plot="#plot"):
    """Across the plot. Each point is a share of its width and of its height."""
    page.locator(plot).scroll_into_view_if_needed()
    area = page.locator(f"{plot} .draglayer .xy .nsewdrag").bounding_box()
    page.mouse.move(area["x"] + start[0] * area["width"], area["y"] + start[1] * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + end[0] * area["width"], area["y"] + end[1] * area["height"], steps=5)
    page.mouse.up()


def choose_tool(page, name):
    page.locator("#readings").get_by_role("link", name=name).click()
    expect(page.locator("#readings [aria-current]")).to_have_text(name)


def test_a_mode_is_taught_on_the_plot_and_undone(site, page, tmp_path):
    rows = stream(np.array([[10, 20.0], [40, 20], [70, 50], [40, 20], [10, 20]]), 600)
    recording = dated_csv(tmp_path / "a.csv", rows, ["flow", MARKUP], 1_772_438_400)
    site.upload("pump.csv", recording.read_bytes(), timezone="Asia/Tokyo")
    site.settled()
    page.goto(f"{site.url}/#device=pump")
    expect(page.locator("#plot .infolayer .legend")).to_contain_text("Running, flow 70")
    expect(page.locator("#plot")).to_contain_text(MARKUP)
    expect(page.locator("#timeline h2")).to_contain_text("5:00 PM to 5:50 PM")  # in Tokyo
    expect(page.locator("#trend .scatterlayer .trace")).to_have_count(1)

    choose_tool(page, "Teach a mode")
    drag(page, (0.45, 0.2), (0.55, 0.2))
    page.get_by_label("The mode's name").fill("Boost")
    expect(page.locator("dialog")).to_contain_text("Boost is where")
    expect(page.locator("dialog tr", has_text="Boost")).to_contain_text("10 min")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#plot .infolayer .legend")).to_contain_text("Boost")
    expect(page.locator("#plot .infolayer .legend")).to_contain_text("Marked by you")

    choose_tool(page, "Set a threshold")
    page.get_by_label("The threshold's channel").select_option(label="flow")
    page.get_by_label("Side").select_option("<")
    page.get_by_label("Threshold", exact=True).fill("25")
    page.get_by_label("Threshold", exact=True).press("Enter")
    expect(page.locator("#threshold")).to_contain_text("takes 20 min")
    page.get_by_role("button", name="Make it a mode").click()
    page.get_by_label("The mode's name").fill("Low")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#edits")).to_contain_text("Low is where flow < 25")
    page.get_by_role("button", name="Undo: pump was in Boost").click()
    expect(page.locator("#plot .infolayer .legend")).not_to_contain_text("Boost")

    choose_tool(page, "Zoom")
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
    expect(page.locator("dialog .js-line")).to_be_visible()
    page.get_by_label("Time zone of the logger").fill("Asia/Tokyo")
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("dialog")).to_contain_text("1 of 2 files added")
    page.get_by_role("button", name="Cancel").click()

    open_tab(page, "Settings")
    page.get_by_role("button", name="Time zone and price").click()
    page.get_by_label("The price of a kWh").fill("0.5")
    page.get_by_role("button", name="Save").click()
    open_tab(page, "Hours")
    page.get_by_role("link", name="Month", exact=True).click()
    totals = page.locator("#hours .card").first
    expect(totals).to_contain_text("March 2026")
    expect(totals).to_contain_text("the time before: February 2026")
    expect(totals).to_contain_text("186 h168 h")
    expect(totals).to_contain_text("Cost")
    expect(page.locator("#cycles h2")).to_have_text("31 cycles")
    page.get_by_role("button", name="Earlier").click()
    expect(totals).to_contain_text("the time before: January 2026")
    table = site.web.get(page.get_by_role("link", name="Running hours").get_attribute("href")).text
    assert [line.split(",")[1][:10] for line in table.splitlines()[1::27]] == ["2026-02-01", "2026-02-28"]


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
    expect(page.locator("#attention")).not_to_contain_text("no longer has")
    page.locator(".roster").get_by_role("link", name="pump").click()
    expect(page.locator("#device")).to_contain_text("since Mar 22, 2026, 0.1 MB")
    expect(page.locator("#edits")).to_contain_text(f"{MARKUP} is the old flow")
    expect(page.locator("#alarms")).to_contain_text("found afterwards")


def test_a_meter_is_named_under_channels_and_the_weather_is_added_as_context(site, page, tmp_path):
    used = np.tile(np.repeat([1, 20], 100), 10)
    rows = np.c_[stream(used[:, None], 1), 500 + used.cumsum()]
    site.upload("press.csv", dated_csv(tmp_path / "a.csv", rows, ["temp", "Z1"], 1_772_438_400).read_bytes())
    page.goto(f"{site.url}/#view=settings")
    page.get_by_role("button", name="Channels…").click()
    page.get_by_label("Column", exact=True).last.fill("Z1")
    page.get_by_label("The unit of that column").fill("Wh")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#settings")).to_contain_text("Z1.rate")
    weather = dated_csv(tmp_path / "weather.csv", np.sin(np.arange(2000) / 99)[:, None], ["value"], 1_772_438_400)
    page.locator("#files").set_input_files(weather)
    expect(page.locator("dialog .files")).to_contain_text("2,000 rows read = 2,000 used")
    expect(page.locator("dialog .files")).to_contain_text("seems to be the weather")
    expect(page.get_by_label("context for all")).to_be_checked()
    page.get_by_role("button", name="Add", exact=True).click()
    page.locator(".roster").get_by_role("link", name="press").click()
    expect(page.locator("#device")).to_contain_text("weather (used as the context)")


def test_the_weather_is_dropped_with_its_machines_and_a_phase_is_left_out_and_taken_back(site, page, tmp_path):
    phases = stream(np.tile(np.repeat([1, 20], 100), 10)[:, None].repeat(2, axis=1), 1)
    weather = dated_csv(tmp_path / "a weather.csv", np.sin(np.arange(2000) / 99)[:, None], ["value"], 1_772_438_400)
    page.goto(site.url)
    page.locator("#files").set_input_files(
        [weather, dated_csv(tmp_path / "press.csv", phases, ["L1 kW", "L2 kW"], 1_772_438_400)]
    )
    expect(page.get_by_label("context for all").first).to_be_checked()
    page.get_by_role("button", name="Add", exact=True).click()
    wait_for(lambda: len(site.settled("recordings")["channels"]) == 3)
    assert [each["id"] for each in site.settled("recordings")["devices"]] == ["press"]
    page.goto(f"{site.url}/#view=settings")
    for role, energy in (("reading", "of L1 kW."), ("load", "of L1 kW + L2 kW")):
        page.get_by_role("button", name="Channels…").click()
        page.get_by_label("The role of L2 kW").select_option(role)
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#settings")).to_contain_text(energy)


def add_compressors(site, count, days=70, leaking=None):
    for n in range(count):
        log = compressor(days, seed=n)
        log["power_kW"] += 2 * (n == leaking) * (np.arange(len(log)) > 96 * 40) * (log["power_kW"] < 20)
        site.upload(f"unit{n}.csv", log.to_csv(), timezone="UTC")
    return site.settled()


def test_a_late_answer_is_never_drawn_for_another_address(site, page):
    add_compressors(site, 1)
    held = []
    page.route("**/api/{readings,history}?*", lambda route: held.append(route))
    weeks = [1_772_409_600 + 604_800 * n for n in range(5)]
    for count, (start, end) in enumerate(pairwise(weeks), 1):
        page.goto(f"{site.url}/#device=unit0&from={start}&to={end}")
        while len(held) < 2 * count:
            page.wait_for_timeout(20)
    for route in held[::-1]:
        route.continue_()
        page.wait_for_timeout(100)
    page.unroute("**/api/{readings,history}?*")
    expect(page.locator("#timeline h2")).to_contain_text("Mar 23, 2026 to Mar 29, 2026")
    expect(page.locator("#plot .xtick").first).to_contain_text(re.compile("Mar 2[34]"))
    drag(page, (0.1, 0.5), (0.2, 0.5), "#timeline")
    expect(page.locator("#plot .xtick").first).to_contain_text(":00")


def test_a_finding_opens_on_its_plot_and_is_dismissed_and_a_question_is_answered(site, page):
    add_compressors(site, 2, leaking=1)
    page.goto(site.url)
    expect(page.locator("#findings")).to_contain_text("unit1, at rest: since 11 April 2026 power_kW is at 5.0")
    page.get_by_role("link", name="Show the plot").click()
    expect(page.locator("#findings .legendtext")).to_have_text(["unit1", "unit0", "before", "after"])
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#findings")).to_contain_text("You have dismissed 1 finding")

    open_tab(page, "Modes")
    question = page.locator("#question")
    first = question.locator("p:has(b)").inner_text()
    question.get_by_role("button", name="Don't know").click()
    expect(question).not_to_contain_text(first)
    before, line = question.locator("p:has(b)").inner_text(), question.locator(".shapelayer path").last
    line.scroll_into_view_if_needed()
    box = line.bounding_box()
    page.mouse.move(x := box["x"] + box["width"] / 2, y := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(x - 25, y, steps=4)
    page.mouse.up()
    expect(question).not_to_contain_text(before)
    question.get_by_role("button", name="Something else").click()
    page.get_by_label("The mode's name").fill("Loaded")
    page.get_by_role("button", name="Apply").click()
    expect(question).to_contain_text("That answer moved")
    expect(question).to_contain_text("1 answer so far")


def test_an_open_form_keeps_the_rule_that_another_has_added(site, page):
    add_compressors(site, 1, days=5)
    page.goto(f"{site.url}/#view=settings")
    page.get_by_role("button", name="Rules for modes").click()
    site.web.put("/api/knowledge", json={"rules": [{"name": "Theirs", "when": "bar > 5"}]}).raise_for_status()
    page.get_by_label("Condition").fill("bar < 1")
    page.get_by_label("The mode's name").fill("Mine")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#settings")).to_contain_text("Theirs, Mine")


def test_each_file_is_offered_its_group_and_its_machine_and_a_device_is_moved(site, page, tmp_path):
    log = compressor(8)
    site.upload("unit 2026-02.csv", log[:400].to_csv(), device="Unit A", timezone="UTC")
    site.settled()
    files = {"unit 2026-03.csv": log[400:], "wrong.csv": log[:9]}
    files |= {f"{place}_washer_07.csv": washer()[0][:1500] for place in ("north", "south")}
    for name, table in files.items():
        table.to_csv(tmp_path / name)
    page.goto(site.url)
    expect(page.locator(".roster")).to_contain_text("Unit A")
    page.locator("#files").set_input_files([tmp_path / name for name in files])
    page.get_by_role("button", name="Take wrong.csv off").click()
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("dialog")).to_be_hidden()
    assert [each["id"] for group in ("default", "washer") for each in site.settled(group)["devices"]] == [
        "Unit A",
        "north_washer_07",
        "south_washer_07",
    ]

    page.locator(".roster").get_by_role("link", name="Unit A").click()
    page.get_by_role("button", name="Rename or move").click()
    page.get_by_label("Its name").fill("B")
    page.get_by_label("Its group").fill("hall 2")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#device h1")).to_have_text("B")
    expect(page.locator(".roster")).to_contain_text(f"{log['power_kW'].sum() / 4:,.0f} kWh")
    assert site.fleet(group="default")["devices"] == []


def test_a_move_to_rest_is_listed_and_the_last_one_is_warned_of(site, page):
    site.upload("unit.csv", compressor(3).to_csv())
    [running] = [mode["name"] for mode in site.settled()["modes"] if not mode["resting"]]
    page.goto(site.url)
    open_tab(page, "Modes")
    page.get_by_role("button", name="Move to rest").click()
    expect(page.locator("dialog")).to_contain_text("there are no running hours")
    page.get_by_role("button", name="Move it").click()
    expect(page.locator("#edits")).to_contain_text("was moved to rest")
    assert "never_runs" in [each["kind"] for each in site.fleet()["attention"]]
    page.get_by_role("button", name=f"Undo: {running} was moved to rest").click()
    expect(page.get_by_role("button", name="Move to rest")).to_be_visible()
    assert not any(mode["moved"] for mode in site.fleet()["modes"])


def test_a_new_zone_may_read_the_files_again(site, page):
    site.upload("unit.csv", compressor(3).tz_localize(None).to_csv(), timezone="UTC")
    site.settled()
    page.goto(f"{site.url}/#view=settings")
    page.get_by_role("button", name="Time zone and price").click()
    page.get_by_label("The plant's time zone").fill("UTC+9")
    page.get_by_label("Read the uploaded files again").check()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("dialog")).to_be_hidden()
    open_tab(page, "Overview")
    expect(page.locator("#timeline h2")).to_contain_text("Mar 2, 2026 to Mar 4, 2026")
    assert site.settled() and site.web.get("/api/extent").json()["start"] == 1_772_409_600 - 9 * 3600


def test_a_device_from_the_second_page_has_its_hours_and_no_figure_is_cut_off(site, page):
    site.upload(
        "all.csv",
        pd.concat(compressor(2, n).assign(unit=f"u{n}") for n in range(27)).to_csv(),
        options='{"device_by": "unit"}',
    )
    site.web.put("/api/knowledge", json={"price": 0.25, "currency": "€", "shifts": SHIFTS}).raise_for_status()
    site.settled()
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(site.url)
    page.get_by_role("button", name="Next").click()
    page.locator(".roster").get_by_role("link", name="u26").click()
    expect(page.locator("#hours")).to_contain_text("By shift")
    expect(page.locator(".roster")).to_contain_text("26 h")
    expect(page.locator("#trend .legendtext")).to_have_count(27)
    widest = "() => Math.max(...[...document.querySelectorAll('td')].map((cell) => cell.getBoundingClientRect().right))"
    assert page.evaluate(widest) <= 360
    page.set_viewport_size({"width": 718, "height": 1000})  # A4, within its margins
    page.emulate_media(media="print")
    assert page.evaluate(widest) <= 718


def test_a_select_that_gains_an_option_keeps_its_choice(keep):
    page = keep(chromium())
    page.add_script_tag(content=(ROOT / "host/modeswarm_host/web/static/dom.js").read_text().replace("export ", ""))
    draw = """([all, one]) => {
        fill(document.body, picker("mode", "Mode", [...all].map((each) => [each, each]), one));
        return document.querySelector("select").value;
    }"""
    steps = [["ab"], ["abc"], ["abcd", "b"], ["abcde", "a"], ["abcdef", "a"]]
    assert [page.evaluate(draw, step) for step in steps] == ["a", "a", "b", "a", "a"]
