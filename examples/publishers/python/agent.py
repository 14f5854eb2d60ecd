"""Drives a Safepoint agent over NATS. Copy this file: it needs only nats-py."""

import json
import re
import uuid
from collections.abc import AsyncIterator

import nats
from nats.js.api import ConsumerConfig, DeliverPolicy
from nats.js.errors import NotFoundError


class AgentError(Exception):
    """The message says what went wrong, and what to do about it."""


def encode_name(name: str) -> str:
    """Percent-encodes what a subject cannot hold. Workers accept only this spelling."""
    unsafe = r"[\s\ufeff\x00-\x1f\x7f-\x9f.*>%]"
    return re.sub(unsafe, lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), name)


class Agent:
    def __init__(self, nc: nats.NATS, kind: str, name: str, namespace: str = ""):
        token = encode_name(name)
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", kind):
            raise AgentError('A kind is 1 to 64 letters, digits, "_" and "-".')
        if not 1 <= len(token.encode()) <= 512:
            raise AgentError("A name takes 1 to 512 bytes once it is encoded.")
        self._nc = nc
        self._kind = kind
        self._key = f"{kind}.{token}"
        self._subjects = f"{namespace}." if namespace else ""
        self._streams = f"SAFEPOINT_{namespace}" if namespace else "SAFEPOINT"

    async def send(self, content, *, id: str | None = None, **envelope) -> str:
        """Stores an event, even while no worker runs, and returns its id. A repeated id is dropped."""
        id = id or str(uuid.uuid4())
        await self._request("input", {"id": id, "content": content, **envelope})
        return id

    async def ask(self, content, *, id: str | None = None, timeout: float = 60, **envelope) -> dict:
        """Sends an event, and returns the answer: its `text`, and `data` if the envelope has an `output`."""
        id = id or str(uuid.uuid4())
        outcome = await self._request("ask", {"id": id, "content": content, **envelope}, timeout)
        if outcome["status"] != "answered":
            raise AgentError(f"The event settled as {outcome['status']}. {outcome['text']}")
        return outcome

    async def halt(self) -> None:
        """Stops the agent's work. It returns once the halt is stored."""
        await self._request("interrupt", {"id": str(uuid.uuid4())})

    async def approve(self, call_id: str, approved: bool = True) -> None:
        """Decides on the call that an `approval` output named."""
        await self._request("approve", {"callId": call_id, "approved": approved}, timeout=90)

    async def follow(self, after: int = 0) -> AsyncIterator[tuple[int, dict]]:
        """Yields each output once and in order, with its position. Pass the last position to resume."""
        try:
            subscription = await self._nc.jetstream().subscribe(
                f"{self._subjects}agent.output.{self._key}",
                stream=f"{self._streams}_OUTPUTS_{self._kind}",
                config=ConsumerConfig(opt_start_seq=after + 1),
                deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
                ordered_consumer=True,
                idle_heartbeat=1,  # Missed heartbeats are how the client notices a restart of the server.
            )
        except NotFoundError:
            raise self._unknown_kind() from None
        try:
            async for message in subscription.messages:
                position = message.metadata.sequence.stream
                # If the server restarts before the first message, nats-py starts again from the beginning.
                if position > after:
                    output = json.loads(message.data)
                    yield position, await self._read_blob(output["blob"]) if "blob" in output else output
        finally:
            if not self._nc.is_closed:
                await subscription.unsubscribe()

    async def _read_blob(self, blob: str) -> dict:
        """An output that is too large for one message comes clipped. The whole of it is stored in chunks."""
        stream = f"{self._streams}_BLOBS_{self._kind}"
        subject = f"{self._subjects}safepoint.blob.{self._key}.{blob}"
        js = self._nc.jetstream()
        chunks = [await js.get_last_msg(stream, f"{subject}.0")]
        for index in range(1, int(chunks[0].headers["Safepoint-Chunks"])):
            chunks.append(await js.get_last_msg(stream, f"{subject}.{index}"))
        return json.loads(b"".join(chunk.data for chunk in chunks))

    async def _request(self, verb: str, body: dict, timeout: float = 10) -> dict:
        subject = f"{self._subjects}agent.{verb}.{self._key}"
        try:
            message = await self._nc.request(subject, json.dumps(body, ensure_ascii=False).encode(), timeout)
        except nats.errors.NoRespondersError:
            if verb in ("input", "interrupt"):  # JetStream answers these two, and a worker the others.
                raise self._unknown_kind() from None
            raise AgentError(f'No worker is running for the kind "{self._kind}". Start one.') from None
        except nats.errors.TimeoutError:
            again = f"It is safe to repeat it with the id {body['id']}." if "id" in body else "Try again."
            raise AgentError(f"No reply came in time, but the request may have arrived. {again}") from None
        reply = json.loads(message.data)
        if error := reply.get("error"):  # A worker's error has a message, and JetStream's a description.
            raise AgentError(f"{error.get('message') or error.get('description')} ({error['code']})")
        return reply

    def _unknown_kind(self) -> AgentError:
        return AgentError(f'No worker has ever served the kind "{self._kind}". Check it, and the namespace.')
