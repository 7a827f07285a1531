"""A Modbus server made of libmodbus, which shares no code with pymodbus."""

import ctypes
import select
import socketserver
import threading
from ctypes import POINTER, c_int, c_uint16, c_void_p

from programs import Missing


class _Mapping(ctypes.Structure):
    _fields_ = [("sizes_and_starts", c_int * 8), ("other_tables", c_void_p * 3), ("holding", POINTER(c_uint16))]


class Libmodbus(socketserver.TCPServer):
    """It has holding registers from `start` on, and closes a connection that was idle for `idle` seconds."""

    def __init__(self, start: int, words: list[int], idle: float = 5, is_rtu: bool = False) -> None:
        try:
            self._lib = lib = ctypes.CDLL("libmodbus.so.5")
        except OSError as error:
            raise Missing("libmodbus is not installed: sudo apt install libmodbus5") from error
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port, self.requests, self._idle = self.server_address[1], 0, idle
        lib.modbus_new_tcp.restype = lib.modbus_new_rtu.restype = c_void_p
        lib.modbus_mapping_new_start_address.restype = POINTER(_Mapping)
        # It opens neither the port nor the socket: it is handed each connection.
        made = lib.modbus_new_rtu(b"unused", 9600, ord("N"), 8, 1) if is_rtu else lib.modbus_new_tcp(b"127.0.0.1", 0)
        self._context = c_void_p(made)
        lib.modbus_set_slave(self._context, 1)
        self._mapping = lib.modbus_mapping_new_start_address(0, 0, 0, 0, start, len(words), 0, 0)
        for place, word in enumerate(words):
            self._mapping.contents.holding[place] = word
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, connection, _) -> None:
        self._lib.modbus_set_socket(self._context, connection.fileno())
        request = ctypes.create_string_buffer(260)
        while select.select([connection], [], [], self._idle)[0]:
            if (size := self._lib.modbus_receive(self._context, request)) <= 0:
                return
            self.requests += 1
            self._lib.modbus_reply(self._context, request, size, self._mapping)

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
