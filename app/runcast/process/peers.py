"""Whether the other end of a loopback connection is a program of this process's own user, and no proxy."""

import os
import socket
import struct
import sys
import time
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import psutil

Address = tuple[str, int]

# Those that add no forwarding header unless told to. Run by our own user, they still speak for others.
_PROXIES = ("nginx", "openresty", "haproxy", "envoy")

# See sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _TCP_LISTEN = 4, 20, 1, 10
_QUESTION = struct.Struct("=IHH8x BB2xI 2s2s16s16s4xq")
_ANSWER = struct.Struct("=4xH10x xB2x48x12xII")

# Whether each process is a proxy, by its id and its inode in /proc, since ids come round again.
_is_proxy: dict[tuple[str, int], bool] = {}


class _Socket(NamedTuple):
    state: int
    uid: int
    inode: int


@cache
def kernel_names_owners() -> bool:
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
    if proxies := _proxies(_last_pid(), int(time.monotonic())):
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
    if sys.platform != "linux":
        return None
    hosts, ports = (_plain(local)[0], _plain(remote)[0]), (local[1], remote[1])
    family = socket.AF_INET6 if ":" in hosts[0] else socket.AF_INET
    header = (_QUESTION.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
    ends = (*(port.to_bytes(2) for port in ports), *(socket.inet_pton(family, host) for host in hosts))
    any_state, any_cookie = 0xFFFFFFFF, -1
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_QUESTION.pack(*header, family, socket.IPPROTO_TCP, any_state, *ends, any_cookie))
        kind, *found = _ANSWER.unpack_from(kernel.recv(4096).ljust(_ANSWER.size))
    return _Socket(*found) if kind == _SOCK_DIAG_BY_FAMILY else None


def _last_pid() -> object:
    try:
        with open("/proc/sys/kernel/ns_last_pid", "rb", buffering=0) as file:
            return file.read(16)
    except OSError:
        return object()


@lru_cache(maxsize=1)
def _proxies(_last_pid: object, _second: int) -> list[str]:
    """The ids of those that are running. The answer holds until a process starts, for a second at most."""
    with os.scandir("/proc") as entries:
        running = {(entry.name, entry.inode()) for entry in entries if entry.name.isdigit()}
    for process in _is_proxy.keys() - running:
        del _is_proxy[process]
    for process in running - _is_proxy.keys():
        with suppress(OSError):
            _is_proxy[process] = os.fsdecode(Path(f"/proc/{process[0]}/comm").read_bytes()).startswith(_PROXIES)
    return [pid for (pid, _), is_proxy in _is_proxy.items() if is_proxy]


def _holds(pid: str, inode: int) -> bool:
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/fd/{descriptor}") == f"socket:[{inode}]":
                    return True
    return False
