"""Whether the other end of a loopback connection is a program of this process's own user, and no proxy."""

import math
import os
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import psutil

Address = tuple[str, int]

# Those that add no forwarding header unless told to. Run by our own user, they still speak for others.
_PROXIES = ("nginx", "openresty", "haproxy", "envoy")
_MOST_NEW_PIDS = 32

# See sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _TCP_LISTEN = 4, 20, 1, 10
_QUESTION = struct.Struct("=IHH8x BB2xI 2s2s16s16s4xq")
_ANSWER = struct.Struct("=4xH10x xB2x48x12xII")
_asking_kernel = threading.Lock()


class _Socket(NamedTuple):
    state: int
    uid: int
    inode: int


@cache
def kernel_names_owners() -> bool:
    if sys.platform != "linux":
        return False
    with suppress(OSError), socket.create_server(("127.0.0.1", 0)) as listener:
        return _look_up(listener.getsockname(), ("0.0.0.0", 0)) is not None
    return False


def is_own_by_kernel(client: Address, server: Address) -> bool:
    found = _look_up(client, server)
    # A closed socket has no inode and passes for root's. A listener stands in for one that is gone.
    if found is None or found.inode == 0 or found.state == _TCP_LISTEN:
        return False
    if found.uid != os.geteuid():
        return False
    if proxies := _proxies.pids():
        # Asked again, since a proxy that has just closed it no longer holds it.
        return not any(_holds(pid, found.inode) for pid in proxies) and _look_up(client, server) == found
    return True


def is_own_by_search(client: Address, server: Address) -> bool:
    """Far slower, for macOS and for kernels without sock_diag: looks through the user's processes."""
    ends = (_plain(client), _plain(server))
    for pid in reversed(psutil.pids()):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            connections = process.net_connections("tcp") if process.uids().effective == os.geteuid() else ()
            if any(each.raddr and (_plain(each.laddr), _plain(each.raddr)) == ends for each in connections):
                return not process.name().startswith(_PROXIES)
    return False


def _plain(address: Address) -> Address:
    return address[0].removeprefix("::ffff:"), address[1]


def _look_up(local: Address, remote: Address) -> _Socket | None:
    hosts, ports = (_plain(local)[0], _plain(remote)[0]), (local[1], remote[1])
    family = socket.AF_INET6 if ":" in hosts[0] else socket.AF_INET
    header = (_QUESTION.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
    ends = (*(port.to_bytes(2) for port in ports), *(socket.inet_pton(family, host) for host in hosts))
    any_state, any_cookie = 0xFFFFFFFF, -1
    with _asking_kernel:
        _kernel().send(_QUESTION.pack(*header, family, socket.IPPROTO_TCP, any_state, *ends, any_cookie))
        kind, *found = _ANSWER.unpack_from(_kernel().recv(4096).ljust(_ANSWER.size))
    return _Socket(*found) if kind == _SOCK_DIAG_BY_FAMILY else None


@cache
def _kernel() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG)


class _Proxies:
    """The running ones. Going through /proc costs more than a prediction, so mostly only new ids are looked at."""

    def __init__(self) -> None:
        self._pids: list[int] = []
        self._last_pid, self._scanned_at = 0, -math.inf
        # By id and inode in /proc, since ids come round again.
        self._verdicts: dict[tuple[int, int], bool] = {}

    def pids(self) -> list[int]:
        before, self._last_pid = self._last_pid, _last_pid()
        if before and 0 <= self._last_pid - before <= _MOST_NEW_PIDS and time.monotonic() - self._scanned_at < 1:
            self._pids += filter(_is_proxy, range(before + 1, self._last_pid + 1))
        else:
            self._scan()
        return self._pids

    def _scan(self) -> None:
        with os.scandir("/proc") as entries:
            running = [(int(entry.name), entry.inode()) for entry in entries if entry.name.isdigit()]
        known = self._verdicts
        self._verdicts = {each: known[each] if each in known else _is_proxy(each[0]) for each in running}
        self._pids = [pid for (pid, _), is_proxy in self._verdicts.items() if is_proxy]
        self._scanned_at = time.monotonic()


_proxies = _Proxies()


def _last_pid() -> int:
    return int(_first_bytes("/proc/sys/kernel/ns_last_pid") or 0)


def _is_proxy(pid: int) -> bool:
    return os.fsdecode(_first_bytes(f"/proc/{pid}/comm")).startswith(_PROXIES)


def _first_bytes(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(16)
    except OSError:
        return b""


def _holds(pid: int, inode: int) -> bool:
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/fd/{descriptor}") == f"socket:[{inode}]":
                    return True
    return False
