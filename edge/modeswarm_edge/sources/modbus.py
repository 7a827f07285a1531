"""Polls a register map: `modbus://host:502`, or `modbus-rtu:///dev/ttyUSB0`. It only reads."""

import logging
import time
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.table import Record, table_of
from modeswarm_edge.sources.problems import Problems
from modeswarm_edge.sources.serial_port import PORT_ERRORS
from modeswarm_edge.sources.transport import NOTHING, TICK_SECONDS, Batches, Transport, library

_READS = {
    "holding": "read_holding_registers",
    "input": "read_input_registers",
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
}
_BIT_TABLES = "coil", "discrete"
_MOST_WORDS = 125  # in one request
_REST_TIMEOUTS = 10  # for which a unit that does not answer is left alone, so that it cannot hold up the bus
_EXCEPTIONS = {
    1: "it has no such table; check `table`",
    2: "it has no such address; they count from 0, so a manual's 40001 is the holding register 0",
    3: "it refuses a request of this length",
    4: "it has failed",
    6: "it is busy",
    10: "the Modbus gateway has no path to it",
    11: "it does not answer the Modbus gateway",
}


@dataclass
class _Request:
    table: str
    start: int
    end: int
    registers: list[config.Register]


@dataclass
class _Unit:
    number: int
    device: str
    requests: list[_Request]
    rests_until: float = 0.0


def _words(register: config.Register) -> int:
    return 1 if register.table in _BIT_TABLES else int(register.type[-2:]) // 16


def _requests(registers: list[config.Register]) -> list[_Request]:
    """Only neighbours are read together: many units refuse a request that spans a hole in their map."""
    names = [register.name.casefold() for register in registers]
    if not names or len(set(names)) < len(names):
        raise Refusal("it needs `registers` under [source.modbus], each with a name of its own; see docs/modbus.md")
    requests: list[_Request] = []
    in_order = sorted(registers, key=lambda register: (register.table, register.address))
    for table, own in groupby(in_order, key=lambda register: register.table):
        last = None
        for register in own:
            end = register.address + _words(register)
            if end > 65_536:
                raise Refusal(f'the register "{register.name}" reaches past the address 65535')
            if not last or register.address > last.end or end - last.start > _MOST_WORDS:
                requests.append(last := _Request(table, register.address, end, []))
            last.end = max(last.end, end)
            last.registers.append(register)
    return requests


class Modbus(Transport):
    kind = "Modbus"

    def __init__(self, address: str, settings: config.Source) -> None:
        bus = settings.modbus
        self._interval = settings.interval
        self._timeout = bus.timeout
        self._client = _client(address, settings)
        self._errors = library("pymodbus.exceptions", "modbus")
        self._problems = Problems(address)
        listed = bus.devices or [config.ModbusUnit(bus.unit_id, device="")]
        self._maps = {each.device: each.registers or bus.registers for each in listed}
        self._units = [_Unit(each.unit_id, each.device, _requests(self._maps[each.device])) for each in listed]
        self.is_parted = bool(bus.devices)
        self.known_parts = [each.device for each in bus.devices]
        if len(self._maps) < len(listed) or not all(self.known_parts):
            raise Refusal("each of the `devices` under [source.modbus] needs a name of its own")

    def problem_of(self, device: str) -> str:
        return self._problems.of(device)

    def units_of(self, device: str) -> dict[str, str]:
        return {register.name: register.unit for register in self._maps[device]}

    def batches(self) -> Batches:
        due = time.monotonic()
        with closing(self._client):
            while True:
                while (wait := due - time.monotonic()) > 0:
                    time.sleep(min(wait, TICK_SECONDS))
                    yield NOTHING
                due = max(due + self._interval, time.monotonic())
                for unit in self._units:
                    record = self._poll(unit) if time.monotonic() >= unit.rests_until else None
                    names = [register.name for register in self._maps[unit.device]]
                    yield replace(table_of([record], [0], wanted=names), device=unit.device) if record else NOTHING

    def _poll(self, unit: _Unit) -> Record:
        record: Record = {}
        problem = ""
        try:
            for request in unit.requests:
                read = getattr(self._client, _READS[request.table])
                reply = read(request.start, count=request.end - request.start, device_id=unit.number)
                if reply.isError():
                    cause = _EXCEPTIONS.get(reply.exception_code, f"exception {reply.exception_code}")
                    problem = f"unit {unit.number} refuses {request.registers[0].name}: {cause}"
                else:
                    record |= {each.name: self._value(each, reply, request.start) for each in request.registers}
        except (self._errors.ConnectionException, *PORT_ERRORS):
            self._client.close()
            problem = "it cannot be reached; check the address, and that no other program has the port"
        except (self._errors.ModbusException, IndexError, TypeError):  # the last two for a reply that is too short
            self._client.close()  # a late reply must not be taken for the next unit's
            unit.rests_until = time.monotonic() + _REST_TIMEOUTS * self._timeout * self.is_parted
            problem = f"unit {unit.number} does not answer; check its id, and the baud rate and parity of a serial line"
        self._problems.note(unit.device, problem)
        return record

    def _value(self, register: config.Register, reply: Any, start: int) -> float:
        at = register.address - start
        if register.table in _BIT_TABLES:
            return float(reply.bits[at])
        words = [reply.registers[at + n] for n in range(_words(register))]
        kind = self._client.DATATYPE[register.type.upper()]
        return self._client.convert_from_registers(words, kind, register.word_order) * register.scale + register.offset


def _client(address: str, settings: config.Source) -> Any:
    clients, bus = library("pymodbus.client", "modbus"), settings.modbus
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it would log each failed poll
    scheme, _, port = address.partition("://")
    if scheme == "modbus-rtu":
        line = {"baudrate": settings.baud, "parity": bus.parity, "stopbits": bus.stop_bits}
        return clients.ModbusSerialClient(port, timeout=bus.timeout, retries=0, **line)
    try:
        url = urlsplit(address)
        if url.hostname:
            return clients.ModbusTcpClient(url.hostname, port=url.port or 502, timeout=bus.timeout, retries=0)
    except ValueError:
        pass
    raise Refusal("write modbus://host:502, or modbus-rtu:///dev/ttyUSB0 for a serial line")
