"""A judge's life: it prepares one problem, then takes requests until the agent hangs up."""

import socket
import threading
import traceback

import torch

from sandbox.confine.nursery import Nursery
from sandbox.errors import MachineError, ProblemError
from sandbox.judge.attempt import judge
from sandbox.judge.exam import SpoiledDevice
from sandbox.judge.instruments import examine
from sandbox.judge.prepared import Prepared, prepare
from sandbox.judge.rematch import rematch
from sandbox.judge.variations import vary
from sandbox.link.channel import Channel
from sandbox.link.requests import (
    Appointment,
    Connect,
    ExamineRequest,
    Findings,
    JudgeRequest,
    RematchRequest,
    Trouble,
    Variations,
    VaryRequest,
)
from sandbox.record import Record


def serve(fd: int, nursery_fd: int) -> None:
    control = Channel(socket.socket(fileno=fd), takes_fds=True)
    appointment = control.receive([Appointment])
    try:
        with torch.no_grad():
            prepared = prepare(appointment, Nursery.attach(nursery_fd))
    except Exception as error:
        control.send(_trouble(error))
        return
    control.send(prepared.brief)
    while True:
        try:
            control.receive([Connect])
        except EOFError:
            return
        channel = Channel(socket.socket(fileno=control.fds[0]))
        threading.Thread(target=_answer, args=(prepared, channel), daemon=True).start()


def _answer(prepared: Prepared, channel: Channel) -> None:
    kinds: list[type[Record]] = [JudgeRequest, RematchRequest, ExamineRequest, VaryRequest]
    with channel, torch.no_grad():
        request = channel.receive(kinds)
        try:
            reply = _carry_out(prepared, request)
        except Exception as error:
            reply = _trouble(error)
        channel.send(reply)


def _carry_out(prepared: Prepared, request: Record) -> Record:
    match request:
        case JudgeRequest():
            return judge(prepared, request.code, stock_build=request.stock_build)
        case RematchRequest():
            return rematch(prepared, request.champion, request.challenger)
        case ExamineRequest():
            return Findings(findings=examine(prepared, request.code, request.instrument))
    assert isinstance(request, VaryRequest)
    return Variations(variations=vary(prepared, request.code))


def _trouble(error: Exception) -> Trouble:
    match error:
        case SpoiledDevice():
            return Trouble(cause="spoiled", text=error.form)
        case ProblemError():
            return Trouble(cause="problem", text=str(error))
        case MachineError():
            return Trouble(cause="machine", text=str(error))
        case OSError():
            return Trouble(cause="machine", text=f"The judge failed: {error}")
    story = "".join(traceback.format_exception(error))[-4000:]
    return Trouble(cause="machine", text=f"The judge failed, which is a bug in fuseloop:\n{story}")
