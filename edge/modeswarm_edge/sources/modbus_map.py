"""Plans the requests for a Modbus register map."""

from dataclasses import dataclass

from modeswarm_edge.config import Register
from modeswarm_edge.errors import Refusal

BIT_TABLES = "coil", "discrete"
_MOST_WORDS = 125  # in one request


@dataclass
class Request:
    """Asks for the addresses from `start` up to, but without, `end`."""

    table: str
    start: int
    end: int
    registers: list[Register]

    def halves(self) -> list["Request"]:
        middle = len(self.registers) // 2
        return plan_requests(self.registers[:middle]) + plan_requests(self.registers[middle:])


def words_of(register: Register) -> int:
    return 1 if register.table in BIT_TABLES else int(register.type[-2:]) // 16


def plan_requests(registers: list[Register]) -> list[Request]:
    """Join only neighbouring registers into one request, since many units refuse one that spans a hole."""
    names = [register.name.casefold() for register in registers]
    if not names or len(set(names)) < len(names):
        raise Refusal("it needs `registers` under [source.modbus], each with a name of its own; see docs/modbus.md")
    requests: list[Request] = []
    for own in sorted(map(_request_for, registers), key=lambda request: (request.table, request.start)):
        last = requests[-1] if requests and requests[-1].table == own.table else None
        if last and own.start <= last.end and own.end - last.start <= _MOST_WORDS:
            last.end = max(last.end, own.end)
            last.registers += own.registers
        else:
            requests.append(own)
    return requests


def _request_for(register: Register) -> Request:
    """Return a request for the register and its scale together, since a unit may change both between two replies."""
    addresses = [register.address, register.address + words_of(register) - 1]
    if register.scale_register is not None:
        addresses.append(register.scale_register)
    request = Request(register.table, min(addresses), max(addresses) + 1, [register])
    if request.end > 65_536:
        raise Refusal(f'the register "{register.name}" reaches past the address 65535')
    if request.end - request.start > _MOST_WORDS:
        raise Refusal(f'the register "{register.name}" and its scale_register are over {_MOST_WORDS} words apart')
    return request
