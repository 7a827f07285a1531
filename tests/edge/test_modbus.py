"""Against libmodbus and pymodbus, over TCP and over a pair of pseudo-terminals. The config is the page's."""

import asyncio
import os
import select
import threading
import tty
from contextlib import closing, contextmanager
from itertools import islice

import pytest
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from equipment.libmodbus import Libmodbus
from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources.addresses import open_transport
from modeswarm_edge.sources.probing import probe, probe_parts
from modeswarm_edge.sources.sampling import size_of
from modeswarm_edge.sources.source import Source
from programs import free_port


def unit(number):
    def words(address, *values):
        return [SimData(address, values=list(values), datatype=DataType.REGISTERS)]

    bits = [SimData(0, values=[True] * 16, datatype=DataType.BITS)]
    return SimDevice(number, (bits, list(bits), words(0, 215 * number, 65536 - 55), words(10, 0, 0x4148)))


@contextmanager
def serving(make):
    loop, started = asyncio.new_event_loop(), []

    async def start():
        started.append(make())
        await started[0].serve_forever(background=True)

    loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield
    asyncio.run_coroutine_threadsafe(started[0].shutdown(), loop).result(10)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@contextmanager
def null_modem():
    """Two ports, each of which reads what the other writes."""
    (near, near_port), (far, far_port), stop = os.openpty(), os.openpty(), threading.Event()
    tty.setraw(near_port)
    tty.setraw(far_port)

    def carry():
        while not stop.is_set():
            for end in select.select([near, far], [], [], 0.05)[0]:
                os.write(near + far - end, os.read(end, 1000))

    (thread := threading.Thread(target=carry)).start()
    yield os.ttyname(near_port), os.ttyname(far_port)
    stop.set()
    thread.join()


def next_rows(batches, device):
    return next(
        batch for _, batch in zip(range(500), batches, strict=False) if size_of(batch) and batch.device == device
    )


@pytest.mark.parametrize("line", ["tcp", "rtu"])
def test_the_pages_example_reads_two_units(line, example, keep):
    if line == "tcp":
        port = free_port()
        keep(serving(lambda: ModbusTcpServer([unit(1), unit(2)], address=("127.0.0.1", port))))
        address = f"modbus://127.0.0.1:{port}"
    else:
        ours, theirs = keep(null_modem())
        keep(serving(lambda: ModbusSerialServer([unit(1), unit(2)], port=theirs, baudrate=115200)))
        address = f"modbus-rtu://{ours}"
    parts = probe_parts(Source(address, example("modbus.md", source__interval=0.05).source), 1, threading.Event())
    found = {
        name: [(c["name"], c["unit"], c["mean"]) for c in report["channels"]] for name, (_, report) in parts.items()
    }
    others = [("temperature", "°C", pytest.approx(-5.5)), ("power", "kW", 12.5), ("running", "", 1)]
    assert found == {"pump1": [("flow", "m³/h", 21.5), *others], "pump2": [("flow", "m³/h", 43), *others]}


def test_exceptions_and_outages_are_named_and_outlived():
    port = free_port()
    registers = [config.Register("flow", 0), config.Register("wrong", 40001)]
    settings = config.Source(interval=0.02, modbus=config.Modbus(registers, timeout=0.3))
    transport = open_transport(f"modbus://127.0.0.1:{port}", settings, may_grow=False)
    batches = transport.batches()
    for _ in range(2):
        assert any("cannot be reached" in transport.problem_of("") for _, _ in zip(range(50), batches, strict=False))
        with serving(lambda: ModbusTcpServer([unit(1)], address=("127.0.0.1", port))):
            assert next_rows(batches, "").columns["flow"].tolist() == [215]
            assert "refuses wrong: it has no such address" in transport.problem_of("")


def test_a_unit_that_does_not_answer_holds_up_no_other(example, keep):
    ours, theirs = keep(null_modem())
    keep(serving(lambda: ModbusSerialServer([unit(2)], port=theirs, baudrate=115200, ignore_missing_devices=True)))
    settings = example("modbus.md", source__interval=0.02, text=("[source.modbus]", "[source.modbus]\ntimeout = 0.5"))
    transport = open_transport(f"modbus-rtu://{ours}", settings.source, may_grow=False)
    batches = transport.batches()
    assert [next_rows(batches, "pump2").columns["flow"][0] for _ in range(10)] == [43] * 10
    assert ("unit 1 " in transport.problem_of("pump1"), transport.problem_of("pump2")) == (True, "")


def test_a_map_that_is_missing_is_refused():
    with pytest.raises(Refusal, match="needs `registers`"):
        Source("modbus://127.0.0.1", config.Source())


def polls(address, bus, count, interval=0.02):
    transport = open_transport(address, config.Source(interval=interval, modbus=bus), may_grow=False)
    with closing(transport.batches()) as batches:
        tables = list(islice(filter(size_of, islice(batches, 200)), count))
    return transport, [(each.device, {name: cells[0] for name, cells in each.columns.items()}) for each in tables]


def test_no_poll_is_lost_to_a_server_that_closes_idle_connections(keep, caplog):
    server = keep(Libmodbus(0, [7], idle=0.1))
    bus = config.Modbus([config.Register("flow", 0)], devices=[config.ModbusUnit(1, "a"), config.ModbusUnit(2, "b")])
    _, rows = polls(f"modbus://127.0.0.1:{server.port}", bus, 8, interval=0.3)
    assert (rows, caplog.text) == ([("a", {"flow": 7}), ("b", {"flow": 7})] * 4, "")


def test_a_bad_address_is_named_and_costs_no_neighbour(keep):
    server = keep(Libmodbus(0, list(range(7))))
    bus = config.Modbus([config.Register(f"r{n}", n) for n in range(8)])
    transport, rows = polls(address := f"modbus://127.0.0.1:{server.port}", bus, 10)
    assert rows == [("", {f"r{n}": n for n in range(7)} | {"r7": None})] * 10
    assert transport.problem_of("").startswith("unit 1 refuses r7: it has no such address")
    assert server.requests == 7 + 9 * 4  # it is halved once
    report = probe(Source(address, config.Source(interval=0.02, modbus=bus)), 0.5, threading.Event())
    assert (len(report["channels"]), report["rows"] > 0) == (7, True)
    assert report["ignored"][0]["why"].startswith("is refused: it has no such address")


@pytest.mark.parametrize("scheme", ["modbus", "modbus-rtu://socket"])
def test_sunspec_scales_over_tcp_and_over_rtu_in_tcp(keep, scheme):
    server = keep(Libmodbus(40_070, [1234, 0xFFFF, 0, 65536 - 2, 500, 0x8000], is_rtu="rtu" in scheme))
    names = {"amps": (40_070, 40_073), "phase": (40_071, 40_073), "watts": (40_074, 40_075)}
    registers = [config.Register(name, at, scale_register=scale) for name, (at, scale) in names.items()]
    _, rows = polls(f"{scheme}://127.0.0.1:{server.port}", config.Modbus(registers), 1)
    assert (rows, server.requests) == ([("", {"amps": 12.34, "phase": None, "watts": None})], 1)
