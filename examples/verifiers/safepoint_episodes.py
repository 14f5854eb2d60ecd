"""Safepoint's simulated episodes as a `verifiers` taskset.

Each rollout runs `safepoint eval` for one episode, against the endpoint at which `verifiers` records model
calls. So the trace holds the runtime's own requests: its turns, its side sessions and its router's calls.
"""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import verifiers.v1 as vf

__all__ = ["SafepointHarness", "SafepointTaskset"]

RECORD = "episode.jsonl"


class EpisodeData(vf.TaskData):
    suite: str
    seed: int
    episode: int


class EpisodeTask(vf.Task[EpisodeData]):
    @vf.reward
    async def safepoint(self, trace: vf.Trace, runtime: vf.Runtime) -> float:
        record = json.loads(await runtime.read(RECORD) or "{}")
        trace.info["scenario"] = record.get("scenario")
        trace.record_metrics(record.get("scores", {}))
        # A rollout that `verifiers` stopped at one of its own limits has no reward yet.
        return record.get("reward") or 0.0


class SafepointConfig(vf.TasksetConfig):
    suite: Literal["basic", "hard", "all"] = "hard"
    seed: int = 1
    """Train and evaluate on different seeds."""


class SafepointTaskset(vf.Taskset[EpisodeTask, SafepointConfig]):
    INFINITE = True

    def load(self) -> Iterator[EpisodeTask]:
        for episode in itertools.count():
            # The episode writes its own prompts, but `verifiers` refuses a task that has none.
            data = EpisodeData(prompt="", suite=self.config.suite, seed=self.config.seed, episode=episode)
            yield EpisodeTask(data, self.config.task)


class SafepointHarnessConfig(vf.HarnessConfig):
    program: Path = Path(__file__).resolve().parent.parent.parent / "dist/cli/main.js"
    """The absolute path of the `safepoint` command. By default it is this clone's."""


class SafepointHarness(vf.Harness[SafepointHarnessConfig]):
    # The tools are simulated, so the model cannot reach the host.
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data) -> vf.ProgramResult:
        flags = f"--suite {data.suite} --seed {data.seed} --start {data.episode} --episodes 1 --out {RECORD}"
        env = {
            **self.config.resolved_env,
            "OPENAI_BASE_URL": endpoint,
            "OPENAI_API_KEY": secret,
            "OPENAI_MODEL": ctx.model,
            "SAFEPOINT_OPENAI_API": "chat",
            # The program inherits the shell's variables, which may name another provider's model.
            "ANTHROPIC_MODEL": "",
            "GEMINI_MODEL": "",
        }
        return await runtime.run_program(["node", str(self.config.program), "eval", *flags.split()], env)
