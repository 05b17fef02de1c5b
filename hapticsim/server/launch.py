"""Starting a server: check the input, build the model, start the mocks, and wait until the loop is ready."""

import contextlib
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from hapticsim import _jit
from hapticsim._errors import InputError, SimulationError
from hapticsim.devices.mock import Mock
from hapticsim.devices.record import Fault, Flag, State
from hapticsim.devices.rig import DEFAULT_RIG, Rig, load_rig
from hapticsim.devices.stiffness import coupling_for
from hapticsim.recording.plan import Built
from hapticsim.recording.recorder import new_header
from hapticsim.recording.writer import BackgroundWriter, LogWriter, check_destination
from hapticsim.scene import Scene, load_scene
from hapticsim.server import ring
from hapticsim.server.desk import Desk
from hapticsim.server.feed import Feed
from hapticsim.server.link import Setup
from hapticsim.server.loop_process import LoopProcess
from hapticsim.server.memory import Block, new_block
from hapticsim.server.options import DEFAULT_SCENE, MOCK, Options
from hapticsim.server.orders import Orders, plan_stage
from hapticsim.server.presenter import Presenter
from hapticsim.server.signals import on_ending_signal
from hapticsim.server.sockets import Sockets
from hapticsim.server.status import Status
from hapticsim.server.supervisor import KEY_HELP, Supervisor
from hapticsim.server.terminal import Terminal, keyboard
from hapticsim.server.viewer_process import check_viewer, viewer
from hapticsim.server.watch import FileWatch
from hapticsim.server.watchdog import Watchdog
from hapticsim.simulation import GripDefaults
from hapticsim_client import log_format
from hapticsim_client.wire import Message

_LOWEST_DEVICE_RATE, _HIGHEST_RATE = 50.0, 100_000.0
_RING_BYTES = 24 * 2**20  # half holds about 3 s of two devices' rows at 4 kHz; half is for frames
_SWITCH_SECONDS = 0.0005  # so that a thread that builds a scene does not hold up the watchdog


class Slot(NamedTuple):
    tool: str
    port: str
    rig: Rig
    mock: Mock | None = None


def serve(options: Options, loop: LoopProcess) -> None:
    """Raises InputError if it cannot start, and SimulationError if it ends with a fault."""
    with contextlib.ExitStack() as stack:
        terminal = stack.enter_context(contextlib.closing(Terminal()))
        scene = load_scene(options.scene)
        slots = _choose_devices(options, scene)
        rate = _choose_rate(options, scene, slots)
        _check_outputs(options)
        sockets = stack.enter_context(contextlib.closing(Sockets(options.endpoint, options.keys)))
        # Whoever opens a chosen scene in the viewer wants to find it standing.
        demo = not options.view or options.scene == DEFAULT_SCENE
        mocks = [stack.enter_context(Mock(slot.rig, demo)) if slot.port == MOCK else None for slot in slots]
        stack.callback(loop.end, grace=0.5)  # before the mocks close
        built = Built.of(scene, rate, [GripDefaults(**coupling_for(slot.rig, rate)) for slot in slots])
        for warning in (*built.warnings, *_pairing_warnings(scene, slots)):
            terminal.warn(f"Warning: {warning}")
        slots = [
            slot._replace(port=mock.port, mock=mock) if mock else slot for slot, mock in zip(slots, mocks, strict=True)
        ]
        supervisor = _start(options, built, slots, loop, sockets, terminal, stack)
        stack.enter_context(on_ending_signal(supervisor.ask_to_stop))
        pressed = stack.enter_context(keyboard())
        _greet(terminal, supervisor, built, slots, pressed is not None)
        if options.view:
            stack.enter_context(viewer(sockets.endpoint, options.keys))
        sys.setswitchinterval(_SWITCH_SECONDS)
        supervisor.run(pressed)


def _choose_devices(options: Options, scene: Scene) -> list[Slot]:
    tools = [tool.name for tool in scene.description.tools]
    rigs = [load_rig(name) for name in options.rigs or [DEFAULT_RIG]]
    ports = options.devices or [MOCK] * len(tools)
    if len(rigs) > 1 and len(rigs) != len(ports):
        raise InputError(f"{len(rigs)} rigs for {len(ports)} devices: give --rig once for all, or once for each")
    real = [os.path.realpath(port) if os.path.exists(port) else port for port in ports if port != MOCK]
    if len(set(real)) < len(real):
        raise InputError(f"--device: one port is named twice in {', '.join(ports)}")
    if not tools and not real:
        return []
    names = tools + [f"device{i + 1}" if i else "grip" for i in range(len(tools), len(ports))]
    return [Slot(names[i], port, rigs[i % len(rigs)]) for i, port in enumerate(ports)]


def _choose_rate(options: Options, scene: Scene, slots: Sequence[Slot]) -> float:
    rate, lowest = options.rate or scene.description.settings.rate, _LOWEST_DEVICE_RATE if slots else 1.0
    if not lowest <= rate <= _HIGHEST_RATE:
        place = "--rate" if options.rate else f"{scene.source}: world.rate"
        raise InputError(f"{place}: {rate:g} Hz is outside the {lowest:g} to {_HIGHEST_RATE:g} Hz that can be served")
    return rate


def _check_outputs(options: Options) -> None:
    if options.record:
        check_destination(options.record, options.overwrite)
    if options.view:
        check_viewer()


def _pairing_warnings(scene: Scene, slots: Sequence[Slot]) -> list[str]:
    tools = scene.description.tools
    return [f"tool {tool.name!r} has no --device, so it is held still" for tool in tools[len(slots) :]] + [
        f"the scene has no [[tool]] for {slot.port}, so there is nothing to feel with it"
        for slot in slots[len(tools) :]
    ]


def _start(
    options: Options,
    built: Built,
    slots: list[Slot],
    loop: LoopProcess,
    sockets: Sockets,
    terminal: Terminal,
    stack: contextlib.ExitStack,
) -> Supervisor:
    row = log_format.tick_row(len(slots), max((len(slot.rig.strings) for slot in slots), default=0))
    header = _header(options, built, slots, row)
    devices = [{"port": slot.port, "mock": bool(slot.mock), "rig": slot.rig.describe()} for slot in slots]
    presenter = Presenter(sockets, built, header, devices)
    status, orders = Status(presenter, built.model.rate), Orders(loop, presenter)
    shared = new_block(max(_RING_BYTES, 8 * 8 * built.model.frame_words, 8 * (built.model.snapshot_bytes // 2)))
    try:
        feed = Feed(shared.map(), presenter, orders, status, terminal, row)
        status.scheduling, statuses = _wait_for_loop(options, built, slots, loop, shared, terminal)
    finally:
        shared.forget()
    watchdog = Watchdog(feed.signals, loop.zero_motors, built.model.rate)
    stack.enter_context(watchdog.watching())
    status.devices = statuses
    if options.record:
        feed.record_to(BackgroundWriter(LogWriter(options.record, built.model.rate, options.overwrite)), header)
    desk = Desk(presenter, status, orders, [slot.mock for slot in slots])
    watch = FileWatch(built.scene.files) if options.watch else None
    return Supervisor(loop, sockets, terminal, status, feed, orders, desk, watchdog, options.scene, watch)


def _header(options: Options, built: Built, slots: Sequence[Slot], row: Any) -> Message:
    return new_header(
        built.model.rate,
        [slot.tool for slot in slots],
        built.grips,
        row,
        devices=[{"port": s.port, "mock": bool(s.mock), "name": s.rig.name, "rig": s.rig.to_toml()} for s in slots],
        flags={flag.name.lower(): int(flag) for flag in Flag},
        states={state.name.lower(): int(state) for state in State},
        faults={fault.name.lower(): int(fault) for fault in Fault},
        controller=options.controller,
    )


def _wait_for_loop(
    options: Options, built: Built, slots: Sequence[Slot], loop: LoopProcess, shared: Block, terminal: Terminal
) -> tuple[str, list[Message]]:
    said = threading.Lock()

    def announce() -> None:
        if said.acquire(blocking=False):
            terminal.say("Compiling for this machine. This is done once, and takes up to a minute.")

    _jit.when_compiling(announce)
    stage, _engine = plan_stage(built)
    try:
        ring.warm_up()
        ports = [(slot.port, slot.rig, options.calibrate or bool(slot.mock)) for slot in slots]
        rate, recording = built.model.rate, options.record is not None
        frames = min(options.record_frames, rate) if recording else 0.0
        stream = min(options.stream_rate, rate)
        loop.send(Setup(shared, stage, ports, rate, options.duration, stream, frames, recording, options.controller))
        while not (news := loop.news(timeout=0.2)) or news[0] == "compiling":
            if news:
                announce()
    finally:
        stage.memory.forget()
    if news[0] != "ready":
        raise InputError(news[1]) if news[0] == "refused" else SimulationError(f"the loop did not start: {news[-1]}")
    for warning in news[4]:
        terminal.warn(f"Warning: {warning}")
    return news[2], news[3]


def _greet(terminal: Terminal, supervisor: Supervisor, built: Built, slots: Sequence[Slot], has_keys: bool) -> None:
    terminal.say(f"Serving {built.scene.source} at {built.model.rate:g} Hz on {supervisor.sockets.endpoint}")
    for slot in slots:
        terminal.say(f"{slot.tool}: rig {slot.rig.name} on {'the mock, ' if slot.mock else ''}{slot.port}")
    terminal.say(f"The loop is process {supervisor.loop.pid}, with {supervisor.status.scheduling}.")
    if has_keys:
        terminal.say(KEY_HELP)
