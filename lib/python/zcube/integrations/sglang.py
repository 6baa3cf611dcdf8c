"""SGLang's `mooncake` transfer backend, with zcube moving the data and every request fenced.

SGLang's code still plans the addresses and runs its own channel, so its router works unchanged. Decode uses a request's
pages only when zcube's request has succeeded, and frees them only when it has ended, whatever that channel says.
"""

import contextlib
import contextvars
import logging
import math
from collections.abc import Callable
from typing import Any, NoReturn

import msgspec
import requests
from aiohttp import web

import zcube
from zcube.integrations.endpoint import Endpoint, Receiving, Sending, Unsupported, require_hooks

SUPPORTED = "1.0.1"

_log = logging.getLogger(__name__)

_BASE = "sglang.srt.disaggregation.mooncake"
_HOOKS = {
    f"{_BASE}:MooncakeKVManager": """init_engine teardown transfer_worker _transfer_copies conclude_transfer
        conclude_failure update_status record_failure apply_prefill_status build_transfer_frames _parse_prefill_inbound
        _on_aux_data _queue_transfer_chunk _on_transfer send_kv_status_message is_abort_release_safe""",
    f"{_BASE}:MooncakeKVSender": "abort clear",
    f"{_BASE}:MooncakeKVReceiver": """_get_bootstrap_info_from_server send_metadata _poll
        _send_abort_notification _clear""",
    f"{_BASE}:MooncakeKVBootstrapServer": "_setup_routes",
    f"{_BASE}.peer_info:TransferInfo": "room is_dummy mooncake_session_id",
    "sglang.srt.disaggregation.decode:DecodeTransferQueue": "resolve_deferred_releases",
    "sglang.srt.distributed.device_communicators:mooncake_transfer_engine": """MooncakeTransferEngine
        get_ib_devices_for_gpu get_mooncake_transfer_engine""",
    "sglang.srt.environ:envs": """MOONCAKE_PROTOCOL SGLANG_DISAGG_STAGING_BUFFER SGLANG_MOONCAKE_SEND_AUX_TCP
        SGLANG_DISAGGREGATION_DEFERRED_DECODE_KV_RELEASE SGLANG_DISAGGREGATION_DEFERRED_DECODE_KV_RELEASE_TIMEOUT""",
}
require_hooks(
    "sglang", SUPPORTED, [f"{owner}.{name}" for owner, names in _HOOKS.items() for name in names.split()], _log
)

from sglang.srt.disaggregation import mooncake as base  # noqa: E402
from sglang.srt.disaggregation.base.conn import KVPoll  # noqa: E402
from sglang.srt.disaggregation.common.conn import CommonKVManager  # noqa: E402
from sglang.srt.disaggregation.mooncake.peer_info import TransferInfo  # noqa: E402
from sglang.srt.disaggregation.mooncake.utils import check_mooncake_custom_mem_pool_enabled  # noqa: E402
from sglang.srt.distributed.device_communicators import mooncake_transfer_engine  # noqa: E402
from sglang.srt.environ import envs  # noqa: E402
from sglang.srt.runtime_context import get_disagg  # noqa: E402

# Starts a last frame of decode's message about a request.
_TICKET = b"zcube:"


class _Destination(TransferInfo):
    """Where one decode rank wants a request. The tag travels with the pages, even if a router reuses the room."""

    ticket: str = ""
    sending: Sending | None = None


# The room of the chunk that this thread is sending, and its destinations when the chunk was queued.
_chunk: contextvars.ContextVar[tuple[int, dict[str, _Destination]]] = contextvars.ContextVar("zcube_chunk")


class _SharedEngine:
    """Stands where SGLang keeps its one Mooncake engine. It has the arguments, and nothing to write with."""

    default_protocol: str | None = None

    def __init__(self, hostname: str, gpu_id: int | None = None, ib_device: str | None = None) -> None:
        self.hostname = hostname
        self.devices = mooncake_transfer_engine.get_ib_devices_for_gpu(ib_device, gpu_id or 0) or ""
        # Decode's queues are made later. They then free pages when `is_abort_release_safe` says so, at no deadline.
        if get_disagg().disaggregation_transfer_backend == "mooncake":
            envs.SGLANG_DISAGGREGATION_DEFERRED_DECODE_KV_RELEASE.set(True)
            envs.SGLANG_DISAGGREGATION_DEFERRED_DECODE_KV_RELEASE_TIMEOUT.set(math.inf)

    def __getattr__(self, name: str) -> NoReturn:
        raise Unsupported(
            f"zcube cannot fence this use of SGLang's Mooncake engine (`{name}`): it serves prefill and decode only. "
            "For a Mooncake store, set SGLANG_HICACHE_MOONCAKE_REUSE_TE=0"
        )


class _Engine:
    """What SGLang's transport calls."""

    def __init__(self, endpoint: Endpoint, manager: "_Manager") -> None:
        self.batch_register = endpoint.register
        self.batch_deregister = endpoint.deregister
        self.batch_transfer_sync = manager.write
        self.get_session_id = lambda: endpoint.engine.address
        # SGLang also blacklists a peer when it cannot plan one request, and lifts that when a probe returns 0.
        self.send_probe = lambda session: 0


class _Worker:
    """A transfer thread's queue and pool. SGLang's writes do not know their room, so these carry it down to them."""

    def __init__(self, queue: Any, executor: Any) -> None:
        self._queue = queue
        self._executor = executor

    def get(self) -> Any:
        if chunk := self._queue.get():
            _chunk.set((chunk.room, chunk.zcube_destinations))
        return chunk

    def submit(self, work: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return self._executor.submit(contextvars.copy_context().run, work, *arguments, **keywords)


class _Manager(base.MooncakeKVManager):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        # Decode's requests whose pages are not free yet. A router may reuse a room while an older one is held.
        self.held: dict[int, list[Receiving]] = {}
        super().__init__(*arguments, **keywords)

    def init_engine(self) -> None:
        shared = mooncake_transfer_engine.get_mooncake_transfer_engine()
        # With these, data reaches decode's memory by a copy that no tag covers.
        for variable, is_on in {
            "SGLANG_DISAGG_STAGING_BUFFER": envs.SGLANG_DISAGG_STAGING_BUFFER.get(),
            "SGLANG_MOONCAKE_SEND_AUX_TCP": envs.SGLANG_MOONCAKE_SEND_AUX_TCP.get(),
            "SGLANG_MOONCAKE_CUSTOM_MEM_POOL": check_mooncake_custom_mem_pool_enabled()[0],
            "SGLANG_MOONCAKE_TRANSFER_ENGINE": not isinstance(shared, _SharedEngine),
        }.items():
            if is_on:
                raise Unsupported(f"zcube cannot fence requests with {variable}: unset it")
        protocol = envs.MOONCAKE_PROTOCOL.get() if envs.MOONCAKE_PROTOCOL.is_set() else shared.default_protocol
        receives = self.disaggregation_mode.value == "decode"
        self.endpoint = Endpoint(shared.hostname, protocol, shared.devices, receives=receives, log=_log)
        self.engine = _Engine(self.endpoint, self)

    def teardown(self) -> None:
        # First, since memory that a write still uses cannot be deregistered.
        self.endpoint.engine.close()
        super().teardown()

    # Decode.

    def build_transfer_frames(self, *, bootstrap_room: int, **fields: Any) -> list[bytes]:
        frames = super().build_transfer_frames(bootstrap_room=bootstrap_room, **fields)
        return [*frames, _TICKET + self.held[bootstrap_room][-1].ticket.encode()]

    def apply_prefill_status(self, *, status: int, **fields: Any) -> None:
        if status != KVPoll.Success:
            super().apply_prefill_status(status=status, **fields)

    def _on_aux_data(self, message: object) -> None:
        _log.error("zcube drops auxiliary data that came by SGLang's own channel, with no tag")

    def is_abort_release_safe(self, bootstrap_room: int, required_acks: int) -> bool:
        self.forget_fenced(bootstrap_room)
        return bootstrap_room not in self.held

    def forget_fenced(self, room: int) -> None:
        held = [one for one in self.held.pop(room, ()) if not ((outcome := one.outcome()) and outcome.fenced)]
        if held:
            self.held[room] = held

    # Prefill.

    def _parse_prefill_inbound(self, msg: list[bytes]) -> Any:
        has_ticket = len(msg) > 1 and msg[-1].startswith(_TICKET)
        body = super()._parse_prefill_inbound(msg[:-1] if has_ticket else msg)
        if not isinstance(body, TransferInfo):
            return body
        return _Destination(
            **msgspec.structs.asdict(body), ticket=msg[-1][len(_TICKET) :].decode() if has_ticket else ""
        )

    def _on_transfer(self, info: _Destination) -> None:
        try:
            # Chunks that have gone to the first would be missing at the second.
            if replaced := self.transfer_infos.get(info.room, {}).get(info.mooncake_session_id):
                if replaced.sending:
                    replaced.sending.drain()
                raise ValueError("another request has the same bootstrap room")
            if info.ticket and not info.ticket.endswith(f"@{info.mooncake_session_id}"):
                raise ValueError("decode has restarted since it described its cache")
            if not info.is_dummy:
                info.sending = self.endpoint.join(info.ticket)
        except (Unsupported, ValueError, zcube.Error) as error:
            _log.error("zcube refuses room %s: %s", info.room, error)
            super()._on_transfer(info)
            if self.conclude_failure(bootstrap_room=info.room, failure_reason=str(error)) is None:
                self.transfer_infos.pop(info.room, None)
                self.send_kv_status_message(
                    targets=[(info.endpoint, info.dst_port)],
                    bootstrap_room=info.room,
                    status=KVPoll.Failed,
                    failure_reason=str(error),
                )
            return
        super()._on_transfer(info)

    def sendings(self, room: int) -> list[Sending]:
        return [info.sending for info in list(self.transfer_infos.get(room, {}).values()) if info.sending]

    def _queue_transfer_chunk(self, kv_chunk: Any) -> None:
        kv_chunk.zcube_destinations = dict(self.transfer_infos.get(kv_chunk.room, {}))
        super()._queue_transfer_chunk(kv_chunk)

    def transfer_worker(self, queue: Any, executor: Any, *arguments: Any) -> None:
        worker = _Worker(queue, executor)
        super().transfer_worker(worker, worker, *arguments)

    def write(
        self, session: str, local: list[int], remote: list[int], lengths: list[int], intent: object = None
    ) -> int:
        """A failure fails its request and returns 0, since SGLang blacklists the whole peer for anything else."""
        self._write(session, local, remote, lengths)
        return 0

    def _write(self, session: str, *columns: list[int], last: bool = False) -> None:
        room, destinations = _chunk.get()
        sending = destinations[session].sending if session in destinations else None
        try:
            if sending is None:
                raise zcube.Error(zcube.Status.CANCELLED, "the request has no tag")
            sending.write(*columns, last=last).wait()
        except zcube.Error as error:
            if sending:
                sending.close()
            if self.check_status(room) != KVPoll.Failed:
                self.conclude_failure(bootstrap_room=room, failure_reason=f"zcube: {error}")

    def conclude_transfer(self, *, bootstrap_room: int, status: int, **fields: Any) -> Any:
        if status == KVPoll.Success:
            for session, destination in _chunk.get()[1].items():
                if not destination.is_dummy:
                    self._write(session, [], [], [], last=True)
        return super().conclude_transfer(bootstrap_room=bootstrap_room, status=status, **fields)

    def update_status(self, bootstrap_room: int, status: int) -> None:
        super().update_status(bootstrap_room, status)
        if status == KVPoll.Failed and self.disaggregation_mode.value == "prefill":
            for sending in self.sendings(bootstrap_room):
                sending.close()


class _Sender(base.MooncakeKVSender):
    """SGLang frees a request's pages after one of these calls, and would wait only 5 s for its writes."""

    def abort(self) -> None:
        super().abort()
        self._drain()

    def clear(self) -> None:
        self._drain()
        super().clear()

    def _drain(self) -> None:
        if self._owns_bootstrap_room:
            for sending in self.kv_mgr.sendings(self.bootstrap_room):
                sending.drain()


class _Receiver(base.MooncakeKVReceiver):
    _receiving: Receiving | None = None

    def _get_bootstrap_info_from_server(self, *ranks: int) -> Any:
        """SGLang asks once for each prefill, at the first request."""
        info = super()._get_bootstrap_info_from_server(*ranks)
        with contextlib.suppress(requests.RequestException):  # The request then fails by itself.
            if info and requests.get(f"http://{self.bootstrap_addr}/zcube", timeout=5).status_code == 404:
                _log.error(
                    "this decode is fenced by zcube and the prefill at %s is not: switch zcube on at both ends",
                    self.bootstrap_addr,
                )
                return None
        return info

    def send_metadata(self, *arguments: Any, **keywords: Any) -> None:
        manager = self.kv_mgr
        if self.bootstrap_infos is not None:
            self._receiving = manager.endpoint.open(self.required_prefill_response_num, manager.waiting_timeout)
            manager.held.setdefault(self.bootstrap_room, []).append(self._receiving)
            if self.abort_notified:
                self._abort()
        super().send_metadata(*arguments, **keywords)

    def _poll(self) -> Any:
        if self.conclude_state is None:
            outcome = self._receiving.outcome() if self._receiving else None
            status = self.kv_mgr.check_status(self.bootstrap_room)
            if outcome and status != KVPoll.Failed:
                if outcome.error:
                    self.kv_mgr.record_failure(self.bootstrap_room, f"zcube: {outcome.error}")
                self.kv_mgr.update_status(self.bootstrap_room, KVPoll.Failed if outcome.error else KVPoll.Success)
            elif status == KVPoll.Success:
                self.kv_mgr.record_failure(self.bootstrap_room, "zcube: another request has the same bootstrap room")
                self.kv_mgr.update_status(self.bootstrap_room, KVPoll.Failed)
        status = super()._poll()
        if status == KVPoll.Failed:
            self._abort()
        return status

    def _send_abort_notification(self, **options: Any) -> None:
        self._abort()
        super()._send_abort_notification(**options)

    def _clear(self) -> None:
        self._abort()
        self.kv_mgr.forget_fenced(self.bootstrap_room)
        super()._clear()

    def _abort(self) -> None:
        if self._receiving:
            self._receiving.abort("the request was given up")


class _FencedBootstrapServer(base.MooncakeKVBootstrapServer):
    def _setup_routes(self) -> None:
        async def fenced(request: object) -> object:
            return web.Response(text=f"fenced by zcube {zcube.__version__}\n")

        super()._setup_routes()
        self.app.router.add_get("/zcube", fenced)


class _BootstrapServer:
    """Not a subclass, for which SGLang's Rust server would stand in with its own routes."""

    def __new__(cls, **address: Any) -> Any:
        return _FencedBootstrapServer(**address)


def install(*, as_mooncake: bool) -> None:
    """Not through SGLang's hook registry, which only logs a hook that it cannot apply."""
    base.MooncakeKVManager = _Manager
    base.MooncakeKVSender = _Sender
    base.MooncakeKVReceiver = _Receiver
    base.MooncakeKVBootstrapServer = _BootstrapServer
    mooncake_transfer_engine.MooncakeTransferEngine = _SharedEngine
    if as_mooncake:
        _SharedEngine.default_protocol = "rdma"
        return

    start_manager = CommonKVManager.__init__

    def start_only_ours(manager: Any, *arguments: Any, **keywords: Any) -> None:
        if not isinstance(manager, _Manager):
            raise Unsupported("ZCUBE_SGLANG=1 needs --disaggregation-transfer-backend mooncake, which is the default")
        start_manager(manager, *arguments, **keywords)

    CommonKVManager.__init__ = start_only_ours
