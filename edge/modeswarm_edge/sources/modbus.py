"""Polls a register map: `modbus://host:502`, or `modbus-rtu:///dev/ttyUSB0`. It only reads."""

import logging
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.table import Record, table_of
from modeswarm_edge.sources.modbus_map import BIT_TABLES, Request, plan_requests, words_of
from modeswarm_edge.sources.problems import Problems
from modeswarm_edge.sources.serial_port import PORT_ERRORS
from modeswarm_edge.sources.transport import NOTHING, TICK_SECONDS, Batches, Transport, library

_READS = {
    "holding": "read_holding_registers",
    "input": "read_input_registers",
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
}
_REST_TIMEOUTS = 10  # for which a unit that does not answer is left alone, so that it cannot hold up the bus
_EXCEPTIONS = {
    1: "it has no such table; check `table`",
    2: "it has no such address; a manual's 40001 is mostly the address 0, but 40000 in a SunSpec map",
    3: "it refuses a request of this length",
    4: "it has failed",
    6: "it is busy",
    10: "the Modbus gateway has no path to it",
    11: "it does not answer the Modbus gateway",
}
_WRONG_MAP = 1, 2, 3  # the exceptions that blame the request, and so will not pass by themselves
_RTU_OVER_TCP = "modbus-rtu://socket://"
# SunSpec marks a value that it lacks with these, and a scale that it lacks with an exponent that is too large.
_SUNSPEC_NO_VALUE = {"int16": -(2**15), "uint16": 2**16 - 1, "int32": -(2**31), "uint32": 2**32 - 1}
_LARGEST_EXPONENT = 10


@dataclass
class _Unit:
    number: int
    registers: list[config.Register]
    requests: list[Request]
    refused: dict[str, int] = field(default_factory=dict)  # the exception codes of its last poll, by register
    rests_until: float = 0.0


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
        maps = {each.device: (each.unit_id, each.registers or bus.registers) for each in listed}
        self._units = {device: _Unit(number, own, plan_requests(own)) for device, (number, own) in maps.items()}
        self.is_parted = bool(bus.devices)
        self.known_parts = [each.device for each in bus.devices]
        if len(self._units) < len(listed) or not all(self.known_parts):
            raise Refusal("each of the `devices` under [source.modbus] needs a name of its own")
        self._is_serial = address.startswith("modbus-rtu") and not address.startswith(_RTU_OVER_TCP)

    def problem_of(self, device: str) -> str:
        return self._problems.of(device)

    def units_of(self, device: str) -> dict[str, str]:
        return {register.name: register.unit for register in self._units[device].registers}

    def named_fields(self, device: str) -> dict[str, str]:
        unit = self._units[device]
        refused = {
            name: f"is refused: {_EXCEPTIONS[code]}" for name, code in unit.refused.items() if code in _WRONG_MAP
        }
        return {register.name: "" for register in unit.registers} | refused

    def batches(self) -> Batches:
        due = time.monotonic()
        with closing(self._client):
            while True:
                while (wait := due - time.monotonic()) > 0:
                    time.sleep(min(wait, TICK_SECONDS))
                    yield NOTHING
                due = max(due + self._interval, time.monotonic())
                for device, unit in self._units.items():
                    record = self._poll(device, unit) if time.monotonic() >= unit.rests_until else None
                    names = [register.name for register in unit.registers]
                    yield replace(table_of([record], [0], wanted=names), device=device) if record else NOTHING

    def _poll(self, device: str, unit: _Unit) -> Record:
        record: Record = {}
        try:
            self._read_map(unit, record)
            causes = (f"{name}: {_EXCEPTIONS.get(code, f'exception {code}')}" for name, code in unit.refused.items())
            problem = "; ".join(f"unit {unit.number} refuses {cause}" for cause in islice(causes, 3))
        except (self._errors.ConnectionException, *PORT_ERRORS):
            self._client.close()
            problem = "it cannot be reached; check the address, and that no other program has the port"
        except (self._errors.ModbusException, IndexError, TypeError):  # the last two for a reply that is too short
            self._client.close()  # a late reply must not be taken for the next unit's
            unit.rests_until = time.monotonic() + _REST_TIMEOUTS * self._timeout * self.is_parted
            problem = f"unit {unit.number} does not answer; check its id, and the baud rate and parity of a serial line"
        self._problems.note(device, problem)
        return record

    def _read_map(self, unit: _Unit, record: Record) -> None:
        """Read the unit's registers into the record. Halve a refused request until the register at fault is alone."""
        refused: dict[str, int] = {}
        waiting, sent = unit.requests[::-1], []
        while waiting:
            request = waiting.pop()
            reply = self._ask(unit, request)
            if not reply.isError():
                record |= {each.name: self._value(each, reply, request.start) for each in request.registers}
            elif reply.exception_code in _WRONG_MAP and len(request.registers) > 1:
                waiting += request.halves()[::-1]
                continue
            else:
                refused |= {each.name: reply.exception_code for each in request.registers}
            sent.append(request)
        has_recovered = unit.refused and not refused
        unit.requests = plan_requests(unit.registers) if has_recovered else sent
        unit.refused = refused

    def _ask(self, unit: _Unit, request: Request) -> Any:
        """Send the request. On an old connection it gets a second try, since servers and routers drop idle ones."""
        read = getattr(self._client, _READS[request.table])
        send = partial(read, request.start, count=request.end - request.start, device_id=unit.number)
        if self._client.connected and not self._is_serial:
            with suppress(self._errors.ModbusException, OSError):
                return send()
            self._client.close()
        return send()

    def _value(self, register: config.Register, reply: Any, start: int) -> float | None:
        at = register.address - start
        if register.table in BIT_TABLES:
            return float(reply.bits[at])
        words = [reply.registers[at + n] for n in range(words_of(register))]
        convert, kinds = self._client.convert_from_registers, self._client.DATATYPE
        value = convert(words, kinds[register.type.upper()], register.word_order)
        if register.scale_register is not None:
            exponent = convert([reply.registers[register.scale_register - start]], kinds.INT16)
            if abs(exponent) > _LARGEST_EXPONENT or value == _SUNSPEC_NO_VALUE.get(register.type):
                return None
            value *= 10.0**exponent
        return value * register.scale + register.offset


def _client(address: str, settings: config.Source) -> Any:
    clients, bus = library("pymodbus.client", "modbus"), settings.modbus
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it would log each failed poll
    scheme, _, port = address.partition("://")
    is_rtu_over_tcp = address.startswith(_RTU_OVER_TCP)
    if scheme == "modbus-rtu" and not is_rtu_over_tcp:
        line = {"baudrate": settings.baud, "parity": bus.parity, "stopbits": bus.stop_bits}
        return clients.ModbusSerialClient(port, timeout=bus.timeout, retries=0, **line)
    framer = library("pymodbus", "modbus").FramerType("rtu" if is_rtu_over_tcp else "socket")
    with suppress(ValueError):
        url = urlsplit(port if is_rtu_over_tcp else address)
        if url.hostname:
            tcp_port = url.port or 502
            return clients.ModbusTcpClient(url.hostname, port=tcp_port, framer=framer, timeout=bus.timeout, retries=0)
    raise Refusal(f"write modbus://host:502, modbus-rtu:///dev/ttyUSB0, or {_RTU_OVER_TCP}host:4001")
