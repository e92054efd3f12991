"""Serves on the socket that the main process has bound, and tells it that it is alive."""

import asyncio
import logging
import os
import socket
from contextlib import suppress

from so101d.core.errors import Error
from so101d.core.launch import WebLaunch
from so101d.core.messages import Farewell, Heartbeat, Note
from so101d.ipc.calls import Subscription
from so101d.ipc.channel import Channel
from so101d.web.api import Api
from so101d.web.connections import Arrivals, bounded_server
from so101d.web.guard import Guard

_HEARTBEAT_SECONDS = 0.5


class _ToMain(logging.Handler):
    def __init__(self, main: Channel[Farewell]) -> None:
        super().__init__(logging.ERROR)
        self._main = main

    def emit(self, record: logging.LogRecord) -> None:
        self._main.send(Note(record.levelno, f"Dashboard: {self.format(record)}", "errors of the dashboard"))


async def serve(launch: WebLaunch) -> None:
    main: Channel[Farewell] = Channel(launch.main, Farewell)
    logging.getLogger().addHandler(_ToMain(main))
    try:
        feed = Subscription(launch.daemon)
    except Error as error:
        logging.error("%s", error)
        return
    arrivals = Arrivals()
    counting = asyncio.create_task(arrivals.count_turns())
    api = Api(launch.daemon, feed, arrivals)
    asyncio.get_running_loop().add_reader(feed.ticks, api.take_ticks)
    asyncio.get_running_loop().add_reader(api.fits.channel, api.fits.poll)
    told = asyncio.Event()
    asyncio.get_running_loop().add_reader(main, told.set)
    ending = asyncio.create_task(told.wait())
    server = bounded_server(Guard(api.app, launch.hosts, launch.token), streams=True)
    listener = socket.socket(fileno=launch.listener)
    if launch.replacement:
        _turn_away_waiting(listener)
    serving = asyncio.create_task(server.serve([listener]))
    while not serving.done():
        main.send(Heartbeat())
        api.fits.poll()
        await asyncio.wait([serving, ending], timeout=_HEARTBEAT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        for farewell in main.receive():
            await api.bid_farewell(farewell.posture)
            # Threads may be waiting for the daemon, which answers no more.
            os._exit(0)
    counting.cancel()
    serving.result()


def _turn_away_waiting(listener: socket.socket) -> None:
    """A command that was sent while nobody served must not move the arm now."""
    listener.setblocking(False)
    with suppress(OSError):
        while True:
            listener.accept()[0].close()
